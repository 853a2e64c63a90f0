// The parts of inferry.v1 that the dashboard reads. JSON leaves out whatever is zero or empty.

declare const uPlot: typeof import("uplot");

type Content = Node | string | false | undefined;
type View = (parts: string[], query: URLSearchParams) => Promise<Content[]>;

interface World {
  id: string;
  age?: number;
}
interface Ref {
  name: string;
  world: World;
}
interface Located {
  file?: string;
  line?: number;
}
interface Finding extends Located {
  depth?: number;
  verdict: string;
  subject: string;
  reason?: string;
}
interface Difference extends Located {
  kind: string;
  definition: string;
  name: string;
}
interface MethodCost extends Located {
  method: string;
  seconds?: number;
}
interface PassFigures {
  pass: string;
  seconds?: number;
  instructionsBefore?: string;
  instructionsAfter?: string;
}
interface InstanceCost {
  signature: string;
  pass: string;
  endedSeconds?: number;
  seconds?: number;
}

interface Period {
  start: string;
  requests?: number;
  errors?: number;
  latencies: number[];
  fromMemory?: number;
  fromDatabase?: number;
  compiled?: number;
  passSeconds: number[];
}

interface Process {
  name: string;
  role: string;
  version: string;
  started: string;
  up?: boolean;
  threads: number;
  busy?: number;
  waiting?: number;
  compilerBytes?: string;
}

interface Overview {
  periodSeconds: number;
  periods: Period[];
  passes: string[];
  latencyBounds: number[];
  methods?: MethodCost[];
  processes?: Process[];
}

interface CompileRecord {
  id: string;
  time: string;
  process: string;
  signature: string;
  world?: World;
  context?: string;
  cache?: string;
  cause?: string;
  seconds?: number;
  error?: string;
  traceId?: string;
  inferred?: number;
  reused?: number;
  passes: PassFigures[];
  slowest?: InstanceCost[];
  request?: object;
}

interface CodeLine {
  number: number;
  label?: string;
  text: string;
  origin?: string;
  unstable?: boolean;
  dynamic?: boolean;
  invokes?: boolean;
}

interface Inspection extends Located {
  world: World;
  trail: string[];
  returnType: string;
  concrete?: boolean;
  lines: CodeLine[];
  passes: { pass: string; text?: string }[];
  inlining?: Finding[];
}

interface CompileResponse {
  instances?: { text: string }[];
  sil?: { text: string };
  passes?: PassFigures[];
}
