import { z } from 'zod';
import { MessageCommand } from '../../control/message-commands.ts';
import { MAX_CONTROL_MESSAGE_BYTES } from '../../control/messages.ts';
import { quote } from '../model/names.ts';
import { codec } from './codec.ts';
import type { Codecs } from './codec.ts';
import { RequestCode, ResponseCode } from './codes.ts';
import { invalid } from './fields.ts';

/** The CLI's request carries a command about messages as JSON, and its answer the command's result. */
export const COMMAND_CODECS: Codecs = {
  [RequestCode.command]: codec(
    ({ fields, body }, _client, { shardName, addresses }) => {
      const shard = fields.shard ?? shardName;
      if (!addresses.has(shard)) throw invalid(`the cluster has no shard ${quote(shard)}`);
      return { type: 'command', shard, command: readCommand(body) };
    },
    (value) => ({ code: ResponseCode.success, body: Buffer.from(JSON.stringify(value ?? null)) }),
  ),
};

function readCommand(body: Buffer): MessageCommand {
  if (body.length > MAX_CONTROL_MESSAGE_BYTES)
    throw invalid(`a command is at most ${MAX_CONTROL_MESSAGE_BYTES} bytes`);
  try {
    return MessageCommand.parse(JSON.parse(body.toString()));
  } catch (error) {
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
    throw invalid(`this is not a command about messages: ${quote(cause)}`);
  }
}
