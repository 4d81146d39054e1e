package reason

// Criterion names a way in which one place is better than another.
type Criterion string

// These are in the order in which they count.
const (
	HasStorageClass Criterion = "HasStorageClass"
	StartsPods      Criterion = "StartsPods"
	HasRoom         Criterion = "HasRoom"
	HeldRoom        Criterion = "HeldRoom"
	LeftFor         Criterion = "LeftFor"
	CanMakeRoom     Criterion = "CanMakeRoom"
	InStock         Criterion = "InStock"
	EarlierTier     Criterion = "EarlierTier"
	Hinted          Criterion = "Hinted"
	EvictsNobody    Criterion = "EvictsNobody"
	WaitedThere     Criterion = "WaitedThere"
	HasPool         Criterion = "HasPool"
	NotLatelyFailed Criterion = "NotLatelyFailed"
	BetterModel     Criterion = "BetterModel"
	Cheapest        Criterion = "Cheapest"
	Soonest         Criterion = "Soonest"
	LikelyToGrow    Criterion = "LikelyToGrow"
	LeastVictims    Criterion = "LeastImportantVictims"
	HighestScore    Criterion = "HighestScore"
	ByLot           Criterion = "ByLot"
)

var advantages = map[Criterion]string{
	"":              "no other place is better",
	HasStorageClass: "it has the claim's StorageClass",
	StartsPods:      "the others' kubelets have rejected pods",
	HasRoom:         "it has room",
	CanMakeRoom:     "it can make room",
	InStock:         "the others are at their limit, or out of stock",
	EarlierTier:     "its tier comes first",
	EvictsNobody:    "it evicts nobody",
	HasPool:         "it is known to have a pool for them",
	NotLatelyFailed: "the others have lately failed to add a node",
	BetterModel:     "it has the better model",
	Cheapest:        "it is the cheapest",
	Soonest:         "it is expected to deliver first",
	LikelyToGrow:    "it is the likeliest to get room",
	LeastVictims:    "it preempts the least important pods",
}

// Advantage says, for people, why a place was chosen.
func (c Criterion) Advantage() string {
	if words, known := advantages[c]; known {
		return words
	}
	return "it is as good as any"
}
