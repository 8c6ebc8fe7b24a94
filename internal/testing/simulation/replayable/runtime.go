package replayable

// SeedVariable names the environment variable from which a binary takes its seed, a decimal number.
const SeedVariable = "REPLAYABLE_SEED"

// seededRandom is added to the runtime. Goroutines in a synctest bubble draw from the seed and all
// others from a constant, so that neither the flags nor the environment shift a bubble's draws.
const seededRandom = `package runtime

import (
	"internal/strconv"
	"unsafe"
)

var insideBubble, outsideBubble uint64

func init() {
	insideBubble, _ = strconv.ParseUint(gogetenv("` + SeedVariable + `"), 10, 64)
}

//go:nosplit
func replayableRand() uint64 {
	state := &outsideBubble
	if getg().bubble != nil {
		state = &insideBubble
	}
	return replayableNext(state)
}

// replayableCoin runs on the scheduler's stack, which is in no bubble.
func replayableCoin() bool { return replayableNext(&insideBubble)&1 == 0 }

//go:nosplit
func replayableNext(state *uint64) uint64 {
	*state += 0x9e3779b97f4a7c15
	z := *state
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// unused is the rest of the block from which a bubble's small objects are cut, since no collector needs to tell them apart.
var unused []uint64

func replayableAlloc(size uintptr) unsafe.Pointer {
	words := int(size+7) / 8
	if len(unused) <= words {
		unused = make([]uint64, 1<<17)
	}
	object := unsafe.Pointer(&unused[0])
	unused = unused[words:]
	return object
}

const replayable = true
`

// runtimeEdits takes each source of chance out of the runtime. Paths are relative to its directory.
var runtimeEdits = []Edit{
	// Map seeds, map order and math/rand.
	after("rand.go", "func rand() uint64 {", "if replayable { return replayableRand() }"),
	// The choice among a select's ready cases, and among timers that are due at once.
	{File: "select.go", Old: "cheaprandn(", New: "randn("},
	{File: "time.go", Old: "t.rand = cheaprand()", New: "t.rand = uint32(rand())"},
	// One hash function with one key on all processors, under which an address says nothing of a key's place.
	after("alg.go", "func alginit() {", "if replayable { for i := range hashkey { hashkey[i] = uintptr(0x9e3779b97f4a7c15 * uint64(2*i+1)) }; return }"),
	after("hash64.go", "func memhash64Fallback(p unsafe.Pointer, seed uintptr) uintptr {", "if v := r8(p); v>>32 != 0 && v>>48 == 0 { return seed }"),
	// No goroutine loses the processor to the real clock.
	after("proc.go", "func retake(now int64) uint32 {", "if replayable { return 0 }"),
	{File: "proc.go", Old: "pp.schedtick%61 == 0", New: "!replayable"},
	after("sema.go", "func internal_sync_nanotime() int64 {", "if replayable { return 1 }"),
	// The seed decides whether a goroutine that wakes goes first or last, so that seeds try different orders.
	after("proc.go", "func runqput(pp *p, gp *g, next bool) {", "next = next && gp.bubble != nil && replayableCoin()"),
	// With everything in one bubble, waiting for a mutex lets time pass as waiting for a channel does.
	after("runtime2.go", "var isIdleInSynctest = [len(waitReasonStrings)]bool{",
		"waitReasonSyncMutexLock: true, waitReasonSyncRWMutexLock: true, waitReasonSyncRWMutexRLock: true,"),
	// With no collector, objects need no bookkeeping, stacks never learn their usual size and all memory is fresh.
	// These make a seed faster, and change nothing else.
	after("malloc.go", "func mallocgc(size uintptr, typ *_type, needzero bool) unsafe.Pointer {",
		"if size > 0 && size <= 32<<10 && getg().bubble != nil { return replayableAlloc(size) }"),
	after("mfinal.go", "func SetFinalizer(obj any, finalizer any) {", "if replayable { return }"),
	{File: "proc.go", Old: "newg = malg(stackMin)", New: "newg = malg(int32(startingStackSize))"},
	{File: "stack.go", Old: "var startingStackSize uint32 = fixedStack", New: "var startingStackSize uint32 = 16 << 10"},
	{File: "mem_linux.go", Old: "if debug.disablethp != 0 {\n\t\tsysNoHugePageOS(v, n)", New: "if replayable {\n\t\tsysHugePageOS(v, n)"},
	// A host stores who it is, which must not differ between two runs of a seed.
	{File: "../os/exec.go", Old: "return syscall.Getpid()", New: "return 1"},
	after("../os/sys.go", "func Hostname() (name string, err error) {", `if true { return "replayable", nil }`),
	after("../os/user/lookup.go", "func Current() (*User, error) {", `if true { return &User{Username: "replayable"}, nil }`),
}

func after(file, anchor, code string) Edit {
	return Edit{File: file, Old: anchor, New: anchor + "\n" + code + "\n"}
}
