/**
 * When Argo CD tracks by label, it takes an object with no owner for part of the application that its label
 * app.kubernetes.io/instance names. These keep it from deleting the object, or calling the application out of sync.
 */
export const PRUNING_GUARD = {
  'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
  'argocd.argoproj.io/compare-options': 'IgnoreExtraneous',
} as const;
