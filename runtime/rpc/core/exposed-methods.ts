import type { ExposedMethod } from '../model/discovery.ts';
import type { ServicePlan } from './service-plan.ts';

/** Lists how clients can reach each method without gRPC. */
export function listExposed({ methods, routes }: ServicePlan, hasTokens: boolean): ExposedMethod[] {
  const routeOf = new Map(routes.map((route) => [route.method, route]));
  return [...methods.values()].map(({ name, visibility, isStreaming, readsStream }) => {
    const { route, isRaw = false, isAnonymous } = (!readsStream && routeOf.get(name)) || {};
    return {
      name,
      isPublic: visibility === 'Public' && !isStreaming,
      route,
      isRaw,
      needsToken: hasTokens && !isAnonymous,
    };
  });
}
