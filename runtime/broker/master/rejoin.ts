export { listContents } from '../features/rejoin.ts';
