import { expect, test } from 'vitest';
import { type Pod, toMember } from './pods.ts';

const NOW = '2030-01-01T00:10:00Z';
const unschedulableSince = (lastTransitionTime: string) => ({
  conditions: [{ type: 'PodScheduled', status: 'False', message: 'no volume', lastTransitionTime }],
});
const waiting = (reason: string) => ({
  containerStatuses: [
    {
      state: { waiting: { reason, message: 'pulling' } },
      lastState: { terminated: { exitCode: 137, reason: 'OOMKilled' } },
    },
  ],
});

test.each<[Pod['status'], object | undefined]>([
  [unschedulableSince(NOW), undefined],
  [unschedulableSince('2030-01-01T00:00:00Z'), { reason: 'Unschedulable', message: 'no volume' }],
  [waiting('ContainerCreating'), undefined],
  [waiting('ImagePullBackOff'), { reason: 'ImagePullBackOff', message: 'pulling' }],
  [
    waiting('CrashLoopBackOff'),
    { reason: 'CrashLoopBackOff', message: 'its process exited with code 137 (OOMKilled).' },
  ],
])('only a lasting state of a pod is a problem: %#', (status, problem) => {
  expect(toMember({ metadata: { name: 'a', namespace: 'n' }, status }, Date.parse(NOW)).problem).toEqual(
    problem,
  );
});

const failed = (message: string) => ({ terminated: { exitCode: 1, reason: 'Error', message } });
const backOff = { waiting: { reason: 'CrashLoopBackOff' } };

test.each([
  ['sluice-inspect', failed('user 1000 may not'), {}, 'ImageUnusable: spec.image: user 1000 may not'],
  ['sluice-inspect', backOff, failed(''), 'ImageUnusable: spec.image: its process exited with code 1'],
  ['sluice-inspect', { terminated: { exitCode: 0 } }, failed('earlier'), 'none'],
  [
    'sluice-copy',
    { waiting: { reason: 'ErrImagePull' } },
    {},
    'ErrImagePull: sluice-copy, which runs the op',
  ],
  ['sluice', backOff, failed("Cannot find module '/app/dist/runtime/main.js'"), 'is not built from Sluice'],
  ['sluice', failed('exec: "node": executable file not found in $PATH'), {}, 'is not built from Sluice'],
  ['side', backOff, failed('exec: "node": executable file not found in $PATH'), 'CrashLoopBackOff'],
])('an image that cannot run is named as the cause: %s %j', (name, state, lastState, said) => {
  const status = { initContainerStatuses: [{ name, state, lastState }] };
  const { problem } = toMember({ metadata: { name: 'a', namespace: 'n' }, status }, Date.parse(NOW));

  expect(problem ? `${problem.reason}: ${problem.message}` : 'none').toContain(said);
});
