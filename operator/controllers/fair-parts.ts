/** Divides something limited among namespaces. Each may have all that it asks for, or as much as any other gets. */
export class FairParts {
  readonly #most: number;
  readonly #taken = new Map<string, number>();

  constructor(total: number, requests: readonly (readonly [namespace: string, amount: number])[]) {
    const asked = [...Map.groupBy(requests, ([namespace]) => namespace).values()]
      .map((own) => own.reduce((sum, [, amount]) => sum + amount, 0))
      .sort((a, b) => a - b);
    let [left, sharing] = [total, asked.length];
    for (const amount of asked) {
      if (amount > left / sharing) break;
      left -= amount;
      sharing--;
    }
    this.#most = sharing === 0 ? Infinity : left / sharing;
  }

  hasRoom(namespace: string, amount: number): boolean {
    return (this.#taken.get(namespace) ?? 0) + amount <= this.#most;
  }

  take(namespace: string, amount: number): void {
    this.#taken.set(namespace, (this.#taken.get(namespace) ?? 0) + amount);
  }
}
