// What every server serves.
export function add({ a, b }) {
  return { sum: a + b };
}

export async function* count({ a, b }) {
  for (let sum = a; sum < b; sum++) yield { sum };
}
