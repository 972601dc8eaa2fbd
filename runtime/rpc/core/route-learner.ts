const MAX_ROUTES = 100;
/** Once a path has this many different words after it, any further one is taken for a value. */
const MAX_WORDS = 24;
const MAX_DEPTH = 5;
const MAX_WORD_LENGTH = 32;
const VERBS = new Set(['GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS']);
/** A word is what a programmer would call a part of a path, such as `users`, `v2`, `sign-in` or `getUser`. */
const WORD = /^[._]?[a-z]+(?:[-_.][a-z]+|[A-Z][a-z]+){0,3}\d{0,2}$/;
const FILE = /\.(?:[cm]?js|css|map|html?|json|txt|xml|ico|png|jpe?g|gif|svg|webp|avif|woff2?|ttf|pdf|wasm)$/i;

interface Step {
  readonly pattern: string;
  readonly next: Map<string, Step>;
  /** These are the names of the routes that end here, by verb. */
  readonly routes: Map<string, string>;
}

/**
 * Learns a bounded set of route patterns, such as `GET /users/:id`, from the requests that an application serves. The
 * names become labels, so they have only words and placeholders in them.
 */
export class RouteLearner {
  readonly names: string[] = [];
  readonly #root = newStep('');

  find(verb: string, url: string): string | undefined {
    return this.#walk(url, false)?.routes.get(verb === 'HEAD' ? 'GET' : verb);
  }

  /** Tells whether the request's route is a new one. */
  learn(given: string, url: string): boolean {
    const verb = given === 'HEAD' ? 'GET' : given;
    const step = this.names.length < MAX_ROUTES && VERBS.has(verb) && this.#walk(url, true);
    if (!step || step.routes.has(verb)) return false;
    const name = `${verb} ${step.pattern || '/'}`;
    step.routes.set(verb, name);
    this.names.push(name);
    return true;
  }

  #walk(url: string, mayGrow: boolean): Step | undefined {
    const queryAt = url.indexOf('?');
    const end = queryAt < 0 ? url.length : queryAt;
    let step = url.startsWith('/') ? this.#root : undefined;
    for (let start = 1, depth = 0; step && start < end && depth <= MAX_DEPTH; depth++) {
      const slash = url.indexOf('/', start);
      const stop = slash < 0 || slash > end ? end : slash;
      step = follow(step, depth === MAX_DEPTH ? undefined : url.slice(start, stop), mayGrow);
      start = stop + 1;
    }
    return step;
  }
}

/** With no segment, the step stands for all the rest of a long path. */
function follow(from: Step, segment: string | undefined, mayGrow: boolean): Step | undefined {
  const key = segment === undefined ? '*' : from.next.has(segment) ? segment : keyOf(from, segment);
  if (mayGrow && !from.next.has(key)) {
    // A slice would keep its whole request in memory.
    const copy = Buffer.from(key).toString();
    from.next.set(copy, newStep(`${from.pattern}/${copy}`));
  }
  return from.next.get(key);
}

function keyOf(from: Step, segment: string): string {
  if (FILE.test(segment)) return ':file';
  const isWord = from.next.size < MAX_WORDS && segment.length <= MAX_WORD_LENGTH && WORD.test(segment);
  return isWord ? segment : ':id';
}

function newStep(pattern: string): Step {
  return { pattern, next: new Map(), routes: new Map() };
}
