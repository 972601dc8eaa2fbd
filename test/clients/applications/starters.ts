// How each application is made. What is added to a starter's files is what its users would add, and names no part of
// Sluice: a route that takes a POST, and a hook that prints `closed`.
import type { Step } from './workshop.ts';

export interface Starter {
  readonly steps: readonly Step[];
  /** The image's WORKDIR would be this folder of the project. */
  readonly workingDir?: string;
  /** This is the script that `node` would be given. */
  readonly path: string;
}

const express: Starter = {
  steps: ['npx --yes express-generator@4.16.1 --view ejs .', 'npm install'],
  path: 'bin/www',
};

const fastify: Starter = {
  steps: [
    'npx --yes create-fastify@5.0.0 .',
    'npm install close-with-grace@2 dotenv@17',
    // The starter's app.js is a plugin for its own command. This writes the script that runs it under Node.
    'npx fastify eject',
    {
      file: 'routes/echo.js',
      text: `module.exports = async (fastify) => {
        fastify.post('/echo', async (request) => request.body);
        fastify.addHook('onClose', async () => console.log('closed'));
      };`,
    },
  ],
  path: 'server.js',
};

/** create-hono downloads its templates from GitHub, so this application is written here. */
const hono: Starter = {
  steps: [
    { file: 'package.json', text: '{ "type": "module" }' },
    'npm install hono@5.0.8 @hono/node-server@2.2.0',
    { file: 'public/note.txt', text: 'a static file' },
    {
      file: 'app.js',
      text: `import { serveStatic } from '@hono/node-server/serve-static';
      import { Hono } from 'hono';
      export default new Hono()
        .get('/', (c) => c.html('<h1>A page of Hono</h1>'))
        .post('/echo', async (c) => c.json(await c.req.json()))
        .use(serveStatic({ root: 'public' }));`,
    },
    {
      file: 'server.js',
      text: `import { serve } from '@hono/node-server';
      import app from './app.js';
      const server = serve({ fetch: app.fetch, port: 3000 });
      process.once('SIGTERM', () => server.close(() => console.log('closed')));`,
    },
  ],
  path: 'server.js',
};

const nest: Starter = {
  steps: [
    'npx --yes @nestjs/cli@12.1.0 new shop --directory . --package-manager npm --skip-install --skip-git --skip-tests --skip-skills --no-observe',
    { file: 'src/main.ts', replaces: 'await app.listen', text: 'await app.enableShutdownHooks().listen' },
    {
      file: 'src/app.controller.ts',
      replaces: 'Controller, Get',
      text: 'Body, Controller, Get, Post',
    },
    {
      file: 'src/app.controller.ts',
      replaces: '@Get()',
      text: `@Post('echo') echo(@Body() body: object) { return body; }
      onApplicationShutdown() { console.log('closed'); }
      @Get()`,
    },
    // `nest build` runs this compiler. The other development packages are for linting and deploying.
    'npm pkg delete devDependencies && npm install typescript@6 @types/node@24',
    'npx tsc --project tsconfig.build.json',
  ],
  path: 'dist/main.js',
};

const next: Starter = {
  steps: [
    // The empty template is the one that fetches no fonts.
    'npx --yes create-next-app@16.4.3 . --yes --empty --js --app --no-tailwind --no-eslint --use-npm --skip-install --disable-git',
    { file: 'next.config.mjs', text: "export default { output: 'standalone' };" },
    { file: 'public/note.txt', text: 'a static file' },
    {
      file: 'app/echo/route.js',
      text: 'export const POST = async (request) => Response.json(await request.json());',
    },
    {
      file: 'app/greet/[name]/page.js',
      text: `export default async function Greeting({ params }) {
        return <h1>{'Welcome, ' + (await params).name}</h1>;
      }`,
    },
    {
      file: 'app/later/route.js',
      text: `import { setTimeout } from 'node:timers/promises';
      import { after } from 'next/server';
      export function POST() {
        after(() => setTimeout(500).then(() => console.log('closed')));
        return new Response('accepted');
      }`,
    },
    'npm install && npm run build',
    `node -e "require('sharp')({ create: { width: 200, height: 200, channels: 3, background: 'red' } }).toFile('public/red.png')"`,
    'cp -r public .next/standalone/ && cp -r .next/static .next/standalone/.next/',
  ],
  workingDir: '.next/standalone',
  path: 'server.js',
};

/** Socket.IO has no starter, so this application is written here. */
const socketIo: Starter = {
  steps: [
    { file: 'package.json', text: '{ "type": "module" }' },
    'npm install socket.io@4.8.4 socket.io-client@4.8.4',
    {
      file: 'server.js',
      text: `import { createServer } from 'node:http';
      import { Server } from 'socket.io';
      const http = createServer((request, response) => response.writeHead(404).end());
      const io = new Server(http);
      io.on('connection', (socket) => {
        socket.on('echo', (value, answer) => answer(value));
        socket.on('announce', (text) => io.emit('news', text));
      });
      http.listen(3000);
      process.once('SIGTERM', () => io.close(() => console.log('closed')));`,
    },
  ],
  path: 'server.js',
};

export const STARTERS = { express, fastify, hono, nest, next, socketIo };
