import { registerInstrumentations } from '@opentelemetry/instrumentation';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import { Counter } from '@prometheus-io/client';

// Sluice starts the SDK when an OTEL_ variable says where spans go.
registerInstrumentations({ instrumentations: [new PgInstrumentation({ requireParentSpan: true })] });

export const orderCount = new Counter({
  name: 'orders_total',
  help: 'Orders that reached each status.',
  labelNames: ['status'],
});
