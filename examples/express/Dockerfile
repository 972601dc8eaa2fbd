# An ordinary image, with nothing of Sluice in it. `docker run` runs it too.
FROM node:26-slim

ENV NODE_ENV=production PORT=3000
WORKDIR /app
COPY package.json ./
RUN npm install --omit=dev
COPY server.js ./
USER node
CMD ["node", "server.js"]
