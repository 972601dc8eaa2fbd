// An application's calls are named by their routes, such as `GET /users/:id`, which are not keys of `spec.methods`.
import { OTHER_ROUTES } from '../../runtime/control/method-state.ts';

export function isRoute(name: string): boolean {
  return name === OTHER_ROUTES || /^[A-Z]+ \//.test(name);
}

export function describeMethod(name: string): string {
  if (name === OTHER_ROUTES) return 'the group of other routes';
  return `the ${isRoute(name) ? 'route' : 'method'} ${name}`;
}

/** Returns advice to give a method a setting, such as `a timeout`. */
export function adviseSetting(name: string, setting: string): string {
  return isRoute(name)
    ? `name ${name === OTHER_ROUTES ? 'the route at fault' : describeMethod(name)} in spec.methods and give it ${setting}`
    : `give spec.methods.${name} ${setting}`;
}
