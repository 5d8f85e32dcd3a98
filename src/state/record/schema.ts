import * as z from 'zod';

// The stored format of a record. A field that is added must be optional, and safe for an earlier release to ignore.

/** The fields that are stored under another key than their name here, which is the key that release 1.0 gave them. */
export const STORED_KEYS = {
  record: { nothingToDestroy: 'pristine', appliedInputsHash: 'applied', configurationHash: 'written' },
  binding: { hasBackend: 'reachable' },
};

const text = z.string();
const maybeText = z.string().optional();
const flag = z.boolean().optional();
/** `[<namespace>/]<name>` of a Workspace. */
const key = z.string();

/** Content that is gzipped and split over Secrets. */
export const blob = z.object({
  id: text,
  parts: z.int(),
  /** Compressed. */
  bytes: z.int(),
  /** Of the content before compression. */
  sha256: text,
});

export const stateVersion = z.object({
  /**
   * `current`: the state of that tofu workspace. `earlier`: history. `side`: saved too late to become current.
   * `retired`: moved into the user's backend. `errored`: what tofu could not write to its backend.
   * `abandoned`: given up for another state in a backend.
   */
  kind: z.enum(['current', 'earlier', 'side', 'retired', 'errored', 'abandoned']),
  tofuWorkspace: text,
  lineage: text,
  serial: z.number(),
  savedAt: text,
  /** The run that wrote it. */
  run: maybeText,
  blob,
});

/** The state that a Workspace is tied to. */
export const binding = z.object({
  lineage: text,
  since: text,
  /** Whether the state is this Workspace's and has something in it, so that losing it must not go unnoticed. */
  applied: z.boolean(),
  /** The last that we saw of it, to notice if something writes over it. `ids` is a hash, where our run wrote it. */
  last: z.object({ serial: z.number(), resources: z.int(), ids: maybeText }).optional(),
  /** The external name that led to it, which a move keeps. */
  tofuWorkspace: maybeText,
  /** Whether it is in a backend, where other Workspaces can reach it. */
  hasBackend: z.boolean(),
  /** Whether the Workspace had applied it before we met either. */
  inherited: z.boolean(),
  /** Set while another Workspace may have the same lineage. */
  contested: flag,
  /** Someone has confirmed that it is a copy of the other Workspace's state. */
  isCopy: flag,
  /** A runner Pod has reported the lineage, and may have made it up. */
  byRunner: flag,
});

/** Enough about a controller to tell, from the same host, whether it is still running. */
export const processIdentity = z.object({
  instance: text,
  host: text,
  /** Pods on the host's network share its name, so this is what tells them apart. */
  podUid: maybeText,
  bootId: maybeText,
  pidNamespace: maybeText,
  pid: z.int(),
  /** In clock ticks since boot. It tells a process from a later one with the same PID. */
  startTime: maybeText,
});

/** One creation that a run began. */
export const creation = z.object({
  status: z.enum(['started', 'made', 'failed']),
  id: maybeText,
  /** The ID that the state had at this address before. */
  replaces: maybeText,
});

/** What the record is to say once a run has ended. */
export const goal = z.discriminatedUnion('operation', [
  z.object({
    operation: z.enum(['create', 'update', 'delete']),
    appliedInputsHash: text,
    configurationHash: text,
    /** A failure counts as an attempt at this. */
    attemptHash: text,
  }),
  z.object({ operation: z.literal('forget'), annotation: text, token: text }),
]);

/** A run in a runner Pod, with all that another controller needs in order to finish it. */
export const podRun = z.object({
  pod: z.object({ namespace: text, name: text, uid: text }),
  /** The UID of the Workspace. */
  directory: text,
  goal,
  tofuWorkspace: text,
  backend: maybeText,
});

/** An apply or destroy. It is the claim while it lasts, and stays after a failure until it has been looked into. */
export const run = z.object({
  id: text,
  operation: text,
  /** The controller that has the claim. */
  process: processIdentity,
  inPod: podRun.optional(),
  /** How tofu may sign a backend lock. */
  who: z.array(text),
  startedAt: text,
  expiresAt: text,
  /** How long after `expiresAt` an interrupted tofu may still be running. */
  graceMs: z.number(),
  firstEventAt: maybeText,
  /** When a successor told a tofu that outlived its controller to stop. */
  signalledAt: maybeText,
  ended: z.enum(['failed', 'interrupted']).optional(),
  journal: z.record(text, creation),
  /** Empty Secrets that were made beforehand, so that the run's state can be saved even if no more can be made. */
  reserve: blob.pick({ id: true, parts: true }).optional(),
});

/** An apply or destroy that did not succeed, with none that did and no clean plan since. */
export const failure = z.object({
  run: text,
  operation: z.enum(['create', 'update', 'delete']),
  /** Masked. */
  message: text,
  /** Failures in a row of the same request, which is a hash. Absent where the pod was at fault and not the module. */
  attempts: z.object({ request: text, count: z.int(), lastAt: text }).optional(),
});

export const unrecorded = z.object({
  address: text,
  /** Secret. Absent if the creation never ended. */
  id: maybeText,
});

/** All that must be known of a Workspace when its pod, its status or the object itself is lost. */
export const record = z.object({
  version: z.int(),
  workspace: z.object({ namespace: maybeText, name: text }),

  /** The object that has taken the record over. `ownershipOf` says what any other of the same name may do. */
  uid: maybeText,
  /** The UID of an object that has only observed the state so far. */
  observer: maybeText,
  /** The state whose outputs an observer, by UID, may publish. The lineage is empty until it has found one. */
  observed: z.object({ by: text, lineage: text }).optional(),
  /** Another namespace's state that an observer was refused. It stays refused when its owner is gone. */
  foreignState: z.object({ lineage: text, owner: text }).optional(),
  /** The UID of an object that was denied the state, and has not been admitted since. */
  refused: maybeText,
  /** We know that nothing exists to destroy: nothing was ever seen or begun, or a destroy was confirmed. */
  nothingToDestroy: flag,
  binding: binding.optional(),
  /** The lineage of a state that was destroyed, of which other pods may still have an earlier version on disk. */
  destroyedLineage: maybeText,

  /** The Workspace that may take the state: a copy of the annotation moved-to, which outlasts the object. */
  movedTo: key.optional(),
  /** Set by the first step of a move. It is complete once the other record has everything and this one nothing. */
  moved: z.object({ to: key, uid: maybeText, externalName: text, isComplete: flag }).optional(),
  /** Where the state came from, and that object's UID. It is pending until that record's move is complete. */
  movedFrom: z.object({ workspace: key, uid: maybeText, isPending: flag }).optional(),
  /** Workspaces of which a person has said that they are not this one under another name. */
  unrelated: z.array(key).optional(),
  /** Workspaces that took the state of an earlier Workspace of this name, and have been deleted since. */
  formerSuccessors: z.array(key).optional(),
  /** Hash of the spec that the object had when it was orphaned, by which a renamed one is recognised. */
  orphanedSpec: maybeText,

  /** Newest first. */
  states: z.array(stateVersion),
  /** What the Workspace referred to when it was last applied. */
  inputs: blob.optional(),
  /** What `inputs` has replaced since the Workspace was last up to date. The state may still have those secrets. */
  formerInputs: z.array(blob).optional(),
  /** The provider versions that tofu selected, unless the user supplied them. */
  lockFile: z.object({ text, platform: text }).optional(),
  /** For other Workspaces to read, as JSON by name. The status has the others. */
  sensitiveOutputs: blob.optional(),
  /** In the same form, the other outputs that have a number which the status rounds. */
  exactOutputs: blob.optional(),

  run: run.optional(),
  /** The ID of the run that began last. A state that any other run has left lacks what this one did. */
  lastRun: maybeText,
  /** When a run was last taken for over after its claim had run out. Its tofu may only be frozen. */
  runLostAt: maybeText,
  /** What the last run made, if it succeeded soon after that. The state that such a tofu writes on waking lacks it. */
  lastMade: z.array(unrecorded).optional(),
  /** A backend lock signed by one of `who` and created in this span was taken by a run of ours that is over. */
  lockEvidence: z.object({ who: z.array(text), from: text, to: text }).optional(),
  unrecorded: z.array(unrecorded),
  /** Why the last run was cut short, while the Workspace waits for someone to look at that. */
  interruption: maybeText,
  /** Someone asked for that, so it holds whatever `onInterruptedApply` says. */
  cancelled: flag,
  /** Read it through `failureOf`. */
  failure: failure.optional(),

  /** Hash of the inputs of the last clean plan or successful apply. Absent once another apply has begun. */
  appliedInputsHash: maybeText,
  /** Hash of the configuration that the state was last written under. Empty while an apply of another is unfinished. */
  configurationHash: maybeText,
  /** The drift that `driftPolicy: Report` has reported, until it is resolved. */
  reportedDrift: z.array(text).optional(),
  /** The UID of the object for which a fast drift check has missed a change. */
  relayOffFor: maybeText,

  /** The secret in plan IDs. */
  planKey: maybeText,
  approvals: z.object({ count: z.int(), last: maybeText }).optional(),
  /** Digests of the tokens of replace, forget and cancel, oldest first. */
  usedTokens: z.array(text).optional(),
  /** The last of those for each annotation. */
  lastTokens: z.record(text, text).optional(),
  /** Why the last request could not be acted on, by annotation. */
  refusals: z
    .record(text, z.object({ token: text, message: text, problem: maybeText, generation: z.int().optional() }))
    .optional(),
  /** Part of every token, so that none works twice. */
  acknowledgements: z.int(),
});
