/** Returns the tags of an expression such as `a || b`. An empty list stands for all tags. */
export function splitTags(expression: string): string[] {
  if (expression.trim() === '*') return [];
  return expression
    .split('||')
    .map((tag) => tag.trim())
    .filter(Boolean);
}
