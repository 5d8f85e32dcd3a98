import fc from 'fast-check';

/** A type in HCL, and its values: as the generated API takes them, and as plain tofu does. */
export interface VariableType {
  hcl: string;
  values: fc.Arbitrary<{ field: unknown; plain: unknown }>;
}

const same = (hcl, values) => ({ hcl, values: values.map((value) => ({ field: value, plain: value })) });
const sides = (make) => ({ field: make('field'), plain: make('plain') });

const text = fc.string({
  unit: fc.constantFrom(...'a0 "\\\n\r\t<&$%:#é日🙂\u001b\u0085\u007f\u2028', '${', '{{', 'no', 'null'),
  maxLength: 6,
});
const key = fc.oneof(text, fc.constantFrom('snake_case', 'camelCase', 'name', 'each', 'fields', 'item0'));
const number = fc.oneof(
  fc.constantFrom(0, 1e6, 1e-7, 0.1, Number.MAX_SAFE_INTEGER, Number.MIN_SAFE_INTEGER),
  fc.maxSafeInteger(),
  fc.double({ min: -1e9, max: 1e9, noNaN: true }).filter((each) => Math.abs(each) > 1e-30),
);
const scalar = fc.oneof(text, number, fc.boolean());
const SIMPLE = [same('string', text), same('number', number), same('bool', fc.boolean())];
/**
 * Not inside a list or a map, where tofu wants all values to be of one type. No map is empty, since a server-side apply
 * that empties one without a type makes it null.
 */
const ANY = same(
  'any',
  fc.oneof(
    scalar,
    fc.array(fc.oneof(scalar, fc.constant(null))),
    fc.dictionary(key, scalar, { minKeys: 1, noNullPrototype: true }),
  ),
);

/** Attributes, with the fields that they become. */
const FIELDS = {
  from_port: 'fromPort',
  name: 'name',
  on: 'on',
  'dash-ed': 'dashEd',
  items: 'items',
  y: 'y',
  A_B: 'aB',
};

function listOf(collection, item) {
  return {
    hcl: `${collection}(${item.hcl})`,
    values: fc.array(item.values, { maxLength: 3 }).map((items) => sides((side) => items.map((each) => each[side]))),
  };
}

function mapOf(item) {
  const entries = fc.uniqueArray(fc.tuple(key, item.values), { maxLength: 3, selector: ([name]) => name });
  return {
    hcl: `map(${item.hcl})`,
    values: entries.map((all) => sides((side) => Object.fromEntries(all.map(([name, each]) => [name, each[side]])))),
  };
}

function tupleOf(items) {
  const isList = items.every(({ hcl }) => hcl === items[0].hcl);
  const values = fc.tuple(...items.map((item) => item.values)).map((all) => {
    const { field, plain } = sides((side) => all.map((each) => each[side]));
    return { field: isList ? field : Object.fromEntries(field.map((each, index) => [`item${index}`, each])), plain };
  });
  return { hcl: `tuple([${items.map(({ hcl }) => hcl).join(', ')}])`, values };
}

function objectOf(attributes) {
  const declared = attributes.map(
    ([name, { hcl }, isOptional]) => `${name} = ${isOptional ? `optional(${hcl})` : hcl}`,
  );
  const given = attributes.map(([, { values }, isOptional]) => (isOptional ? fc.option(values, { freq: 2 }) : values));
  const values = fc
    .tuple(...given)
    .map((all) =>
      sides((side) =>
        Object.fromEntries(
          attributes.flatMap(([name], index) =>
            all[index] ? [[side === 'field' ? FIELDS[name] : name, all[index][side]]] : [],
          ),
        ),
      ),
    );
  return { hcl: `object({ ${declared.sort().join(', ')} })`, values };
}

export function variableTypes(depth: number, mayBeAny = true): fc.Arbitrary<VariableType> {
  const simple = fc.constantFrom(...SIMPLE, ...(mayBeAny ? [ANY] : []));
  if (depth === 0) return simple;
  const [member, item] = [variableTypes(depth - 1, mayBeAny), variableTypes(depth - 1, false)];
  const attribute = fc.tuple(fc.constantFrom(...Object.keys(FIELDS)), member, fc.boolean());
  const object = fc.uniqueArray(attribute, { maxLength: 4, selector: ([name]) => name }).map(objectOf);
  return fc.oneof(
    simple,
    fc.tuple(fc.constantFrom('list', 'set'), item).map(([collection, each]) => listOf(collection, each)),
    item.map(mapOf),
    fc.array(member, { maxLength: 3 }).map(tupleOf),
    { arbitrary: object, weight: 2 },
  );
}
