import { playFromCommandLine } from '../seeds.ts';
import { simulate } from './simulate.ts';

await playFromCommandLine(simulate);
