import type { LastApply } from './steering-schema.ts';

export type Counts = Pick<LastApply, 'add' | 'change' | 'destroy' | 'import' | 'move' | 'forget'>;

/** Only the counts, with none for what a plan seldom does unless this one does it. */
export function countsOf({ add = 0, change = 0, destroy = 0, ...more }: Partial<Counts>): Counts {
  return {
    add,
    change,
    destroy,
    import: more.import || undefined,
    move: more.move || undefined,
    forget: more.forget || undefined,
  };
}

/** Such as "+2 ~1 -0 move 1". */
export function formatCounts(counts: Partial<Counts>): string {
  const { add, change, destroy, ...more } = countsOf(counts);
  const others = Object.entries(more).flatMap(([name, count]) => (count ? `${name} ${count}` : []));
  return [`+${add} ~${change} -${destroy}`, ...others].join(' ');
}
