import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import Slugger from 'github-slugger';
import { marked, type Token } from 'marked';
import { projectRoot } from '../../src/dev/tools/index.ts';

/** By their paths from the project's root. */
export const pages = [
  'README.md',
  ...readdirSync(join(projectRoot, 'docs'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export const readPage = (page: string): string => readFileSync(join(projectRoot, page), 'utf8');

function tokensOf<Type extends string>(page: string, type: Type) {
  const found: Token[] = [];
  marked.walkTokens(marked.lexer(readPage(page)), (token) => void found.push(token));
  return found.filter((token): token is Extract<Token, { type: Type }> => token.type === type);
}

export const linksOf = (page: string): string[] => tokensOf(page, 'link').map(({ href }) => href);

export function anchorsOf(page: string): string[] {
  const slugger = new Slugger();
  return tokensOf(page, 'heading').map(({ text }) => slugger.slug(text));
}

/** An `sh` block is one command. In a `console` block, each `$` line is one, and its output follows. */
export function commandsOf(page: string): { command: string; output?: string }[] {
  return tokensOf(page, 'code').flatMap(({ lang, text }) => {
    if (lang !== 'console') return lang === 'sh' ? [{ command: text }] : [];
    const [, ...entries] = text.split(/^\$ /m);
    return entries.map((entry) => {
      const [command, ...output] = entry.split('\n');
      return { command, output: output.join('\n') };
    });
  });
}
