/** The options of one of the npm scripts. It exits with the usage instead, for --help or a mistake. */
export function optionsOrExit<T extends { help: boolean }>(parse: (args: string[]) => T, usage: string): T {
  try {
    const options = parse(process.argv.slice(2));
    if (!options.help) return options;
    console.log(usage);
    process.exit(0);
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${usage}`);
    process.exit(2);
  }
}
