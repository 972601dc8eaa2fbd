/** The lines of mqadmin's output that begin with `first`, as lists of words. */
export function rowsOf(output: string, first: string) {
  // Some tables cut a name short.
  const begins = (word: string) => word === first || (word.length >= 32 && first.startsWith(word));
  return output
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter(([word]) => begins(word!));
}

export const countOf = (output: string, text: string) => output.split(text).length - 1;
