import protobuf, { type Method, type Namespace, type ReflectionObject } from 'protobufjs8';

export function isPackage(object: ReflectionObject | null): object is Namespace {
  return (
    object instanceof protobuf.Namespace &&
    !(object instanceof protobuf.Type || object instanceof protobuf.Service)
  );
}

export function definitionsIn(namespace: Namespace): ReflectionObject[] {
  return namespace.nestedArray.flatMap((it) =>
    isPackage(it) ? definitionsIn(it) : it instanceof protobuf.Field ? [] : [it],
  );
}

export function pathOf({ parent, name }: Method): string {
  return `/${parent!.fullName.slice(1)}/${name}`;
}
