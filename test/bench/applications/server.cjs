// An ordinary Express application, which knows nothing of what runs it.
const express = require('express');

const app = express();

app.get('/users/:id', (request, response) => response.json({ id: request.params.id }));

app.get('/report', (request, response) => {
  let state = 1;
  for (let step = Number(request.query.steps); step > 0; step--) state = (Math.imul(state, 48271) + step) | 0;
  response.json({ state });
});

app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1');
