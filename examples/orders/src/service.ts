// Instrumentation must be loaded before the library that it watches.
import { orderCount } from '@/telemetry';
import { Pool } from 'pg';
import { defineService, HookContext, method, RpcError } from 'sluice-operator';
import { z } from 'zod';
import { Orders, Status } from '@/orders';

const Id = z.object({ id: z.uuid() });

let pool: Pool;
let orders: Orders;

async function announce(id: string, publish: HookContext['publish']): Promise<void> {
  await publish('placed-orders', { id }, { keys: [id] });
  await orders.advance(id, [Status.Stored], Status.Placed);
}

export default defineService({
  async start({ log, publish }) {
    pool = new Pool({ connectionTimeoutMillis: 5000 });
    pool.on('error', (err) => log.warn({ err }, 'lost an idle connection to PostgreSQL'));
    orders = new Orders(pool);
    await orders.migrate();
    // A worker may have ended between storing an order and publishing it.
    await Promise.all((await orders.listStored()).map(({ id }) => announce(id, publish)));
  },
  stop: () => pool.end(),
  methods: {
    place: method({
      route: 'POST /orders',
      input: z.object({ item: z.string().min(1).max(200), quantity: z.int().min(1).max(1000).default(1) }),
      timeout: '10s',
      async handler({ item, quantity }, { publish, log }) {
        const { id } = await orders.add(item, quantity);
        await announce(id, publish);
        orderCount.inc({ status: Status.Placed });
        log.info({ order: id }, 'placed an order');
        return { id };
      },
    }),
    order: method({
      route: 'GET /orders/:id',
      input: Id,
      timeout: '2s',
      idempotent: true,
      async handler({ id }) {
        const order = await orders.find(id);
        if (!order) throw new RpcError(404, 'no such order', { id });
        return order;
      },
    }),
    ship: method({
      subscribe: { topic: 'placed-orders', group: 'shipping' },
      input: Id,
      timeout: '10s',
      async handler({ id }, { log }) {
        // A message may come more than once, and an order is shipped only the first time.
        if (!(await orders.advance(id, [Status.Stored, Status.Placed], Status.Shipped))) return;
        orderCount.inc({ status: Status.Shipped });
        log.info({ order: id }, 'shipped an order');
      },
    }),
  },
});
