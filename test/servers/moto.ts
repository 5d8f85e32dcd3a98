import { reservePorts } from '../../src/dev/cluster/ports.ts';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';

/** Starts moto, which imitates AWS, on loopback, and returns its URL. It ends with the sandbox. */
export async function startMoto(sandbox: Sandbox, program: string): Promise<string> {
  const { first: port } = await reservePorts();
  const url = `http://127.0.0.1:${port}`;
  const env = { AWS_EC2_METADATA_DISABLED: 'true', HOME: sandbox.directory };
  const moto = sandbox.start(program, ['--host=127.0.0.1', `--port=${port}`], { env });
  await moto.waitUntilUp(() =>
    fetch(`${url}/moto-api/`, { signal: AbortSignal.timeout(5_000) }).then(
      () => true,
      () => false,
    ),
  );
  return url;
}
