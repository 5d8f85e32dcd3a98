import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { parseWorkspaceReference } from '../../src/api/annotations.ts';
import { decodeRecord, draftOf, emptyRecord, encodeRecord, failureOf } from '../../src/state/record/record.ts';
import { markMoved } from '../../src/state/transitions/moves.ts';
import { refuse } from '../../src/state/transitions/ownership.ts';
import { isUsed, useToken } from '../../src/state/transitions/requests.ts';
import { isLikelyRename } from '../../src/workspace/model/identity.ts';
import { laterStateThan } from '../../src/workspace/model/last-state.ts';
import { ownershipOf } from '../../src/workspace/model/ownership.ts';
import { verdictOn } from '../../src/workspace/moves/source.ts';

const A = 'opentofu.upbound.io/';
const CREATED = { 'crossplane.io/external-create-succeeded': 'then' };
const recordWith = (fields = {}) => ({ ...emptyRecord({ namespace: 'ns', name: 'w' }), ...fields });
const objectWith = (metadata = {}, status = undefined) => ({
  metadata: { namespace: 'ns', name: 'w', uid: 'me', ...metadata },
  spec: { forProvider: {}, providerConfigRef: {}, managementPolicies: ['*'] },
  status,
});

describe('what an object may do with the state that it finds', () => {
  const finalizers = ['finalizer.managedresource.crossplane.io'];
  const objects = { bare: {}, finalized: { finalizers }, created: { finalizers, annotations: CREATED } };
  const moved = { to: 'ns/new', uid: 'other', isComplete: true };
  const table = [
    // The record, and then the role of a bare object, of one with the finalizer, and of one that says it was created.
    ['nobody', {}, ['New', 'Migrated', 'Migrated']],
    ['another object', { uid: 'other' }, ['New', 'New', 'Restored']],
    ['this object', { uid: 'me' }, ['Owner', 'Owner', 'Owner']],
    ['this object, which only observed', { uid: 'me', observer: 'me' }, ['Observer', 'Observer', 'Observer']],
    ['this object, after another observed', { uid: 'me', observer: 'other' }, ['Owner', 'Owner', 'Owner']],
    ['nobody, and has refused this object', { refused: 'me' }, ['Refused', 'Refused', 'Refused']],
    ['another, and has refused this object', { uid: 'other', refused: 'me' }, ['Refused', 'Refused', 'Refused']],
    [
      'this object, and has refused it since',
      { uid: 'me', refused: 'me', binding: { contested: true } },
      ['Refused', 'Refused', 'Refused'],
    ],
    [
      'this observer, and has refused it more',
      { uid: 'me', refused: 'me', observer: 'me' },
      ['Refused', 'Refused', 'Refused'],
    ],
    ['this object, which release 1.0 has let through', { uid: 'me', refused: 'me' }, ['Owner', 'Owner', 'Owner']],
    ['another, and has refused a third', { uid: 'other', refused: 'third' }, ['New', 'New', 'Restored']],
    ['this object, and has moved', { moved: { ...moved, uid: 'me' } }, ['Moved', 'Moved', 'Moved']],
    ['another, and is moving', { uid: 'other', moved: { ...moved, isComplete: false } }, ['Moved', 'Moved', 'Moved']],
    ['another, and has moved', { moved }, ['New', 'New', 'Moved']],
  ];
  const statuses = [
    undefined,
    { conditions: [{ type: 'Ready', status: 'True' }], atProvider: { outputs: { a: 1 } } },
    { conditions: [{ type: 'UpToDate', reason: 'StateConflict' }] },
  ];
  const rights = {
    Owner: [true, 'destroy'],
    Migrated: [true, 'destroy'],
    Restored: [false, 'check'],
    Observer: [false, 'check'],
    New: [false, 'leave'],
    Refused: [false, 'leave'],
    Moved: [false, 'leave'],
  };

  test.each(table)('if the record belongs to %s, whatever the status says', (_, fields, roles) => {
    for (const status of statuses) {
      const found = Object.values(objects).map((metadata) =>
        ownershipOf(recordWith(fields), objectWith(metadata, status)),
      );
      expect(found.map(({ role, mayDelete, onDeletion }) => [role, mayDelete, onDeletion])).toEqual(
        roles.map((role) => [role, ...rights[role]]),
      );
    }
  });

  test.each([
    [{ uid: 'me', nothingToDestroy: true }, 'leave'],
    [{ uid: 'me', observer: 'me', nothingToDestroy: true }, 'leave'],
    [{ uid: 'other', nothingToDestroy: true }, 'check'],
  ])('only its own record can say that there is nothing to destroy: %j', (fields, onDeletion) => {
    expect(ownershipOf(recordWith(fields), objectWith(objects.created)).onDeletion).toBe(onDeletion);
  });

  test.each([
    [{}, objects.created, undefined, true],
    [{}, objects.bare, statuses[1], true],
    [{}, objects.finalized, undefined, false],
    [{ nothingToDestroy: true }, objects.created, undefined, false],
    [{ uid: 'other' }, objects.created, undefined, false],
  ])(
    'with the record %j, the object %j and the status %j, it must find a state: %s',
    (fields, metadata, status, expected) => {
      expect(ownershipOf(recordWith(fields), objectWith(metadata, status)).expectsState).toBe(expected);
    },
  );
});

test.each([
  ['the state that it knows', { lineage: 'l', serial: 5 }, 'T1', {}, false],
  ['a later one', { lineage: 'l', serial: 6 }, 'T1', {}, false],
  ['an earlier one', { lineage: 'l', serial: 4 }, 'T1', {}, true],
  ['none', { lineage: '', serial: 0 }, undefined, {}, true],
  ['an earlier one that someone has pushed since', { lineage: 'l', serial: 4 }, 'T3', {}, false],
  ['none after its destroy', { lineage: '', serial: 0 }, undefined, { deletionTimestamp: 'now' }, false],
])('whether an object knows of a later state when it finds %s', (_, state, since, metadata, knowsBetter) => {
  const object = objectWith({ ...metadata, annotations: { ...CREATED, [`${A}last-state`]: '5 T2 l' } });
  expect(laterStateThan(state, recordWith({ binding: since && { since } }), object) !== undefined).toBe(knowsBetter);
});

describe('a Workspace without state and a source', () => {
  const state = { binding: { applied: true, lineage: 'l' } };
  const asks = (from = 'old') => ({ [`${A}moved-from`]: from });
  const createdAt = (year: number) => ({ 'crossplane.io/external-create-succeeded': `${year}-01-01T00:00:00Z` });
  const offers = (to = 'ns/w') => ({ ...createdAt(2025), [`${A}moved-to`]: to });
  const far = { annotations: asks('far/old'), namespace: 'far' };
  const [GONE, CLUSTER] = [null, ''];
  test.each([
    ['asks', {}, 'move'],
    ['asks an orphan', { theirs: GONE }, 'move'],
    ['is only offered it', { annotations: {}, theirs: offers() }, 'move'],
    ['has nothing to do with it', { annotations: {} }, 'ignore'],
    ['asks across namespaces', far, 'lacks-moved-to'],
    ['asks across scopes', { annotations: asks('/old'), namespace: CLUSTER }, 'lacks-moved-to'],
    ['is offered it across scopes', { annotations: {}, namespace: CLUSTER, theirs: offers() }, 'lacks-moved-from'],
    [
      "is offered another team's state of the same module",
      { ...far, annotations: {}, theirs: offers() },
      'lacks-moved-from',
    ],
    ['is offered one of another module', { ...far, annotations: {}, theirs: offers(), module: 'other' }, 'ignore'],
    ['has both across namespaces', { ...far, theirs: offers() }, 'move'],
    ['has the consent that an orphan left', { ...far, theirs: GONE, source: { ...state, movedTo: 'ns/w' } }, 'move'],
    ['has a consent that was withdrawn', { ...far, source: { ...state, movedTo: 'ns/w' } }, 'lacks-moved-to'],
    ['asks one that consents to a third', { ...far, theirs: offers('x/y') }, 'lacks-moved-to'],
    ['asks one of another provider that has not been planned', { source: {} }, 'lacks-state'],
    ['asks for nothing that is known', { source: {}, theirs: GONE }, 'absent'],
    [
      'has begun, whatever the annotations say now',
      { annotations: {}, source: { ...state, moved: { to: 'ns/w' } } },
      'move',
    ],
    ['has had it before', { source: { moved: { to: 'ns/w', isComplete: true } } }, 'ignore'],
    ['comes second', { source: { ...state, moved: { to: 'ns/z' } } }, 'moved-elsewhere'],
    ['has taken from that name before', { own: { movedFrom: { workspace: 'ns/old' } } }, 'ignore'],
    ['did so in an earlier life', { source: { ...state, formerSuccessors: ['ns/w'] } }, 'namesake'],
    ['did so, but has consent now', { theirs: offers(), source: { ...state, formerSuccessors: ['ns/w'] } }, 'move'],
    ['remembers another lineage', { annotations: { ...asks(), [`${A}last-state`]: '1 T other' } }, 'namesake'],
    ['is created along with it', { source: {}, theirs: {} }, 'namesake'],
    ['asks one that is in its first apply', { theirs: {} }, 'maybe-namesake'],
    ['asks one that was applied later', { theirs: createdAt(2027) }, 'maybe-namesake'],
    ['was told to start afresh', { annotations: {}, theirs: offers(), own: { unrelated: ['ns/old'] } }, 'ignore'],
  ])(
    'that %s',
    (_, { annotations = asks(), own, source = state, theirs = createdAt(2025), namespace = 'ns', module }, verdict) => {
      const name = { namespace: namespace || undefined, name: 'old' };
      const object = theirs ? objectWith({ ...name, uid: 'theirs', annotations: theirs }) : undefined;
      if (module) object.spec.forProvider = { module };
      const from = {
        key: namespace ? `${namespace}/old` : 'old',
        object,
        record: { value: recordWith({ ...source, workspace: name }) },
      };
      const workspace = objectWith({ annotations, creationTimestamp: '2026-01-01T00:00:00Z' });
      expect(verdictOn({ record: { value: recordWith(own) }, workspace }, from)).toBe(verdict);
    },
  );
});

const [KEPT, BACKEND] = [true, false];
test.each([
  ['takes the old name as its external name', {}, { externalName: 'old' }, KEPT, true],
  ['does so with a backend, where it finds the state itself', {}, { externalName: 'old' }, BACKEND, false],
  ['does so while the old one is deleted', { isLeaving: true }, { externalName: 'old' }, BACKEND, true],
  ['has the spec of one that is deleted', { isLeaving: true }, { spec: 's' }, KEPT, true],
  ['has the spec and the connection Secret', {}, { spec: 's', secret: 'c' }, KEPT, true],
  ['has only the spec', {}, { spec: 's' }, KEPT, false],
  [
    'shares an external name such as prod',
    { externalName: 'prod', isLeaving: true },
    { externalName: 'prod', config: 'k' },
    KEPT,
    false,
  ],
  [
    'shares it with the backend of one that is deleted',
    { externalName: 'prod', isLeaving: true },
    { externalName: 'prod', config: 'k', module: 'm' },
    BACKEND,
    true,
  ],
  [
    'shares the name default and the config, with another module',
    { externalName: 'default', isLeaving: true },
    { externalName: 'default', config: 'k' },
    BACKEND,
    false,
  ],
  ['takes back the name of one that was renamed', { externalName: 'new', isLeaving: true }, {}, KEPT, true],
  ['takes that name while the renamed one stays', { externalName: 'new' }, {}, KEPT, false],
  [
    'shares the spec and the name default',
    { externalName: 'default' },
    { externalName: 'default', spec: 's' },
    KEPT,
    false,
  ],
  ['is the namespaced namesake of an orphan', { namespace: undefined, isLeaving: true }, { name: 'old' }, KEPT, true],
  ['is that of a living one with another module', { namespace: undefined }, { name: 'old' }, KEPT, false],
  [
    "is another team's namesake",
    { namespace: 'far', isLeaving: true },
    { name: 'old', spec: 's', module: 'm' },
    KEPT,
    false,
  ],
])('a new Workspace that %s', (_, older, newer, isKept, isRename) => {
  const old = {
    namespace: 'ns',
    name: 'old',
    externalName: 'old',
    module: 'm',
    config: 'k',
    spec: 's',
    secret: 'c',
    isLeaving: false,
  };
  expect(
    isLikelyRename({ ...old, ...older }, { namespace: 'ns', name: 'new', externalName: 'new', ...newer }, isKept),
  ).toBe(isRename);
});

test.each([
  ['db', { namespace: 'home', name: 'db' }],
  [' far/db.1\r\n', { namespace: 'far', name: 'db.1' }],
  ['\ufeff/db', { namespace: undefined, name: 'db' }],
  ...['', '/', 'a/', 'a/b/c', '../db', 'DB'].map((value) => [value, undefined]),
])('the reference %j', (value, expected) => expect(parseWorkspaceReference(value, 'home')).toEqual(expected));

describe('a record', () => {
  const decoded = (value: unknown) => decodeRecord(gzipSync(JSON.stringify(value)));

  test.each([
    [null, 'the record'],
    [recordWith({ states: undefined }), 'states'],
    [recordWith({ pristine: 'false' }), 'pristine'],
    [recordWith({ binding: { lineage: 'l' } }), 'binding.since'],
  ])('that is %j is damaged, and says where', (value, place) =>
    expect(() => decoded(value)).toThrow(`damaged (${place}:`),
  );

  test('keeps what a later release has added, at any depth', () => {
    const binding = { lineage: 'l', since: '', applied: true, reachable: false, inherited: false, later: 1 };
    const draft = draftOf(decoded(recordWith({ binding, later: [2] })));
    refuse('me')(draft);
    expect(decodeRecord(encodeRecord(draft))).toMatchObject({
      version: 1,
      refused: 'me',
      later: [2],
      binding: { later: 1 },
    });
  });

  test('has version 2 once its state is moving, so that release 1.0 refuses it', () => {
    const draft = recordWith();
    markMoved({ to: 'ns/new', externalName: 'w' })(draft);
    expect(decodeRecord(encodeRecord(draft)).version).toBe(2);
    expect(() => decoded({ ...draft, version: 3 })).toThrow('format version 3');
  });

  test('has no failure once release 1.0 has applied it', () => {
    const failure = { message: 'no' };
    expect([failureOf(recordWith({ failure })), failureOf(recordWith({ failure, appliedInputsHash: 'hash' }))]).toEqual(
      [failure, undefined],
    );
  });

  test('remembers the last token of each annotation, however many others come', () => {
    const [draft, replace] = [recordWith(), { annotation: 'replace', token: 'in-git' }];
    useToken(replace)(draft);
    for (let n = 0; n < 500; n++) useToken({ annotation: 'cancel', token: String(n) })(draft);
    expect([isUsed(draft, replace), draft.usedTokens.length]).toEqual([true, 100]);
  });
});
