import { setTimeout } from 'node:timers/promises';
import express from 'express';

const app = express().use(express.json());

app.get('/', (_request, response) => response.send(`${process.env.GREETING ?? 'Hello'} from Express\n`));

app.post('/quotes', async (request, response) => {
  // The wait stands for a call to a database.
  await setTimeout(100);
  response.json({ cents: 250 * Number(request.body?.quantity ?? 1) });
});

app.listen(process.env.PORT ?? 3000);
