// An application's calls are named by their routes, such as `GET /users/:id`, which are not keys of `spec.methods`.

export function isRoute(name: string): boolean {
  return /^[A-Z*-]+ \//.test(name);
}

export function describeMethod(name: string): string {
  return `the ${isRoute(name) ? 'route' : 'method'} ${name}`;
}

/** Returns advice to give a method a setting, such as `a timeout`. */
export function adviseSetting(name: string, setting: string): string {
  return isRoute(name)
    ? `name the route ${name} in spec.methods and give it ${setting}`
    : `give spec.methods.${name} ${setting}`;
}
