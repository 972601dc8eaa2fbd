interface MapLike<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** Returns a key's value, which it first makes and stores if there is none. Node 24 has no `getOrInsertComputed`. */
export function getOrInsert<Key, Value>(
  map: MapLike<Key, Value>,
  key: NoInfer<Key>,
  make: () => NoInfer<Value>,
): Value {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}
