import { TuningLoop } from '../../operator/control/tuning-loop.ts';
import { validateResource } from '../../operator/api/validate.ts';
import type { Cluster } from '../../operator/api/kinds.ts';
import type { Sizes } from '../../runtime/control/settings.ts';
import type { Pod } from './pod.ts';
import { brokerCluster, rpcCluster } from './resources.ts';

/** Runs the operator's tuning loop on the pods' reports, as a cluster with this spec would have it. */
export function attachTuner(pods: readonly Pod[], spec: object = {}) {
  const manifest = pods[0]!.ports.http
    ? rpcCluster('a', { module: { path: 'a' }, ...spec })
    : brokerCluster('a', spec);
  const { value } = validateResource(manifest.kind as Cluster['kind'], manifest) as { value: Cluster };
  const changes: { at: number; sizes: Sizes; message: string }[] = [];
  const loop: TuningLoop = new TuningLoop(value, undefined, (event) => {
    if (event) changes.push({ at: performance.now(), sizes: loop.sizes, message: event.message });
    resize();
  });
  function resize() {
    for (const pod of pods)
      pod.send({ type: 'resize', sizes: loop.sizes, replicasNeeded: loop.status.replicasNeeded });
  }
  // A broker's starting sizes are divided, which those of a test's pod are not.
  if (loop.sizes.executors) resize();
  for (const pod of pods) pod.on('report', (report) => loop.observe(pod.name, report));
  return { loop, changes };
}
