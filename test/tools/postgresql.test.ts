import { expect, onTestFinished, test } from 'vitest';
import { poll } from '../../src/dev/cluster/poll.ts';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { isListening } from '../servers/listening.ts';
import { startPostgres } from '../servers/postgres.ts';

test('PostgreSQL runs SQL, keeps a held lock until it is released, and ends with its sandbox', async () => {
  const sandbox = new Sandbox();
  onTestFinished(() => sandbox.dispose());
  const postgres = await startPostgres(sandbox);
  expect(await postgres.sql("create role a; select rolname, 1 from pg_roles where rolname = 'a'")).toBe('a|1');
  await expect(postgres.sql('drop role b')).rejects.toThrow('role "b" does not exist');

  const session = await postgres.hold('select pg_advisory_lock(7)');
  expect(await postgres.sql('select pg_try_advisory_lock(7)')).toBe('f');
  await session.release();
  expect(await postgres.sql('select pg_try_advisory_lock(7)')).toBe('t');

  await sandbox.dispose();
  await poll('the port to close', async () => !(await isListening(postgres.port)));
});
