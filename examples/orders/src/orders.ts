import type { Pool } from 'pg';

export enum Status {
  /** The order is in the database, but its message may not have been published. */
  Stored = 'stored',
  Placed = 'placed',
  Shipped = 'shipped',
}

export interface Order {
  id: string;
  item: string;
  quantity: number;
  status: Status;
}

export class Orders {
  constructor(private readonly pool: Pool) {}

  /** Every worker runs this, so a lock keeps two from creating the table at once. */
  async migrate(): Promise<void> {
    await this.pool.query(`
      SELECT pg_advisory_xact_lock(1);
      CREATE TABLE IF NOT EXISTS orders (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
        item text NOT NULL,
        quantity integer NOT NULL,
        status text NOT NULL
      )`);
  }

  async add(item: string, quantity: number): Promise<Order> {
    const sql = 'INSERT INTO orders (item, quantity, status) VALUES ($1, $2, $3) RETURNING *';
    return (await this.pool.query<Order>(sql, [item, quantity, Status.Stored])).rows[0];
  }

  async find(id: string): Promise<Order | undefined> {
    return (await this.pool.query<Order>('SELECT * FROM orders WHERE id = $1', [id])).rows[0];
  }

  async listStored(): Promise<Order[]> {
    const sql = 'SELECT * FROM orders WHERE status = $1 LIMIT 1000';
    return (await this.pool.query<Order>(sql, [Status.Stored])).rows;
  }

  /** Returns false if the order had moved on already. */
  async advance(id: string, from: Status[], to: Status): Promise<boolean> {
    const sql = 'UPDATE orders SET status = $3 WHERE id = $1 AND status = ANY($2)';
    return (await this.pool.query(sql, [id, from, to])).rowCount === 1;
  }
}
