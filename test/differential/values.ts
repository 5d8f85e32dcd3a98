/** HCL expressions that every module, root or child, can evaluate. */
export const ORDINARY_VALUES = [
  '"one"',
  '"two"',
  '3',
  '["a", "b"]',
  '{ size = 4 }',
  'var.text',
  'var.list',
  'var.json',
  'file("${var.world}/setting")',
];

export const SENSITIVE_VALUES = ['var.secret', 'sensitive("one")', '{ open = "one", closed = var.secret }'];

/** Values that JavaScript, JSON, a shell or the API server is likely to change on the way. */
export const ODD_VALUES = [
  '9007199254740993',
  '-9223372036854775808',
  '12345678901234567890123',
  '0.1234567890123456789012345',
  '1e-30',
  '1 / 3',
  '""',
  '"null"',
  '"007"',
  '" two\\r\\nlines\\t\\n"',
  '"<a href=\\"x\\">&\\\\ $${not} %%{this}"',
  '"é 日本 😀 \\u2028 \\u0000"',
  'join("", [for n in range(1000) : "line ${n}\\n"])',
  'null',
  'false',
  '[]',
  '{}',
  '[null, [[]], { a = null }]',
  '{ a = null, b = { c = null } }',
  'toset(["b", "a"])',
  'tomap({ "10" = 1, "9" = 2, "" = 3, "a.b/c" = 4, "é" = 5, "Z" = 6 })',
  '{ "__proto__" = { a = 1 }, constructor = 2, toJSON = 3 }',
  '{ "__proto__" = { a = 1 }, id = 9007199254740993 }',
  '{ isLosslessNumber = true, value = "1" }',
];

export const TEXTS = ['plain', '', 'a=b, c', '-dash', 'quote " \' \\ ${x}', 'two\nlines', '[1, 2]', 'é 😀'];

export const LISTS = [[], [1, 2.5], ['a', true], [{ key: { deep: ['x'] } }], ['${x}', '<&>', '']];

export const JSON_TEXTS = ['17', '12345678901234567890123', '{"id":9007199254740993,"none":null}', '[1e-7,1.50]'];

export const KEY_SETS = [[], ['a'], ['a', 'b'], ['b', 'c'], ['a', 'with space', 'é.1']];
