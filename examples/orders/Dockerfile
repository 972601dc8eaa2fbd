FROM node:26-slim

WORKDIR /app
COPY package.json tsconfig.json ./
# The development dependencies are in Sluice's own tree, which is not here.
RUN npm pkg delete devDependencies && npm install
COPY src ./src
USER node
