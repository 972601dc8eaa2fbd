/**
 * Divides something limited among namespaces, and returns the resources that do not fit. Each namespace has all that it
 * asks for, or as much as any other gets, and its earlier resources go first.
 */
export function findOverflow<Resource extends { readonly metadata: { readonly namespace: string } }>(
  resources: readonly Resource[],
  total: number,
  amountOf: (resource: Resource) => number,
): Resource[] {
  const askers = [...Map.groupBy(resources, ({ metadata }) => metadata.namespace).values()]
    .map((own) => ({ own, asked: own.reduce((sum, resource) => sum + amountOf(resource), 0) }))
    .sort((a, b) => a.asked - b.asked);
  let left = total;
  return askers.flatMap(({ own, asked }, at) => {
    let room = Math.min(asked, left / (askers.length - at));
    left -= room;
    return own.filter((resource) => (room -= amountOf(resource)) < 0);
  });
}
