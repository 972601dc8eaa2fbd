// protobufjs writes descriptors too, but with no imports and misnamed map entries, which Go's tools refuse.
import { basename } from 'node:path';
import protobuf, {
  type Enum,
  type Field,
  type Namespace,
  type ReflectionObject,
  type Service,
  type Type,
} from 'protobufjs8';
import descriptor from 'protobufjs8/ext/descriptor.js';
import { definitionsIn, isPackage, pathOf } from './definitions.ts';

type Use = (type: ReflectionObject) => string;

/** Returns an encoded FileDescriptorProto for each file of a resolved root, with its messages, enums and services. */
export function describeFiles(root: Namespace, hiddenPaths: readonly string[]): Buffer[] {
  return [...Map.groupBy(definitionsIn(root), fileOf)].map(([name, definitions]) => {
    const imports = new Set<string>();
    const use: Use = (type) => {
      imports.add(fileOf(type));
      return type.fullName;
    };
    const file = {
      name,
      package: definitions[0]!.parent!.fullName.slice(1),
      syntax: definitions.every(fitsProto3) ? 'proto3' : 'proto2',
      messageType: definitions
        .filter((it) => it instanceof protobuf.Type)
        .map((it) => describeMessage(it, use)),
      enumType: definitions.filter((it) => it instanceof protobuf.Enum).map(describeEnum),
      service: definitions
        .filter((it) => it instanceof protobuf.Service)
        .flatMap((it) => describeService(it, hiddenPaths, use)),
    };
    imports.delete(name);
    const { FileDescriptorProto } = descriptor;
    return Buffer.from(
      FileDescriptorProto.encode(
        FileDescriptorProto.fromObject({ ...file, dependency: [...imports] }),
      ).finish(),
    );
  });
}

/** Well-known types are built into protobufjs, and have no file there. */
function fileOf(object: ReflectionObject): string {
  const { parent, filename } = object;
  if (!isPackage(parent)) return fileOf(parent!);
  return [...parent.fullName.split('.').filter(Boolean), basename(filename ?? 'built_in.proto')].join('/');
}

function fitsProto3(object: ReflectionObject): boolean {
  return (object as { _edition?: string })._edition !== 'proto2';
}

function describeMessage(type: Type, use: Use): object {
  const fields = type.fieldsArray.filter((field) => !field.declaringField);
  const entries = fields
    .filter((field) => field instanceof protobuf.MapField)
    .map((field) => ({
      name: entryName(field),
      options: { mapEntry: true },
      field: [
        {
          name: 'key',
          number: 1,
          label: 'LABEL_OPTIONAL',
          type: `TYPE_${(field as unknown as protobuf.MapField).keyType.toUpperCase()}`,
        },
        { name: 'value', number: 2, label: 'LABEL_OPTIONAL', ...describeType(field, use) },
      ],
    }));
  return {
    name: type.name,
    field: fields.map((field) => ({
      name: field.name,
      number: field.id,
      jsonName: (field.getOption('json_name') as string | undefined) ?? toCamelCase(field.name),
      label:
        field.map || field.repeated ? 'LABEL_REPEATED' : field.required ? 'LABEL_REQUIRED' : 'LABEL_OPTIONAL',
      oneofIndex: field.partOf ? type.oneofsArray.indexOf(field.partOf) : undefined,
      ...(field.map
        ? { type: 'TYPE_MESSAGE', typeName: `${type.fullName}.${entryName(field)}` }
        : describeType(field, use)),
    })),
    oneofDecl: type.oneofsArray.map(({ name }) => ({ name })),
    nestedType: [
      ...entries,
      ...type.nestedArray.filter((it) => it instanceof protobuf.Type).map((it) => describeMessage(it, use)),
    ],
    enumType: type.nestedArray.filter((it) => it instanceof protobuf.Enum).map(describeEnum),
  };
}

function describeType({ type, resolvedType }: Field, use: Use): object {
  if (!resolvedType) return { type: `TYPE_${type.toUpperCase()}` };
  const isGroup = (resolvedType as { group?: boolean }).group === true;
  return {
    type: resolvedType instanceof protobuf.Enum ? 'TYPE_ENUM' : isGroup ? 'TYPE_GROUP' : 'TYPE_MESSAGE',
    typeName: use(resolvedType),
  };
}

function entryName({ name }: Field): string {
  return `${toCamelCase(`_${name}`)}Entry`;
}

function toCamelCase(name: string): string {
  return name.replaceAll(/_+(.?)/g, (_, first: string) => first.toUpperCase());
}

function describeEnum({ name, values }: Enum): object {
  const value = Object.entries(values).map(([label, number]) => ({ name: label, number }));
  const allowAlias = new Set(Object.values(values)).size < value.length;
  return { name, value, options: allowAlias ? { allowAlias } : undefined };
}

/** A service whose rpcs are all hidden is left out. */
function describeService(
  { name, methodsArray }: Service,
  hiddenPaths: readonly string[],
  use: Use,
): object[] {
  const shown = methodsArray.filter((rpc) => !hiddenPaths.includes(pathOf(rpc)));
  const method = shown.map((rpc) => ({
    name: rpc.name,
    inputType: use(rpc.resolvedRequestType!),
    outputType: use(rpc.resolvedResponseType!),
    clientStreaming: rpc.requestStream,
    serverStreaming: rpc.responseStream,
  }));
  return shown.length === 0 && methodsArray.length > 0 ? [] : [{ name, method }];
}
