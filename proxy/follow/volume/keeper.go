// Package volume ties a claim to the one target that has its data, and makes it behave as a local
// claim does: it is Bound once its copy is, and its copy grows and is deleted with it.
package volume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/state"
	"outrigger.dev/outrigger/proxy/state/podcache"
)

// Reasons of the events on a claim, and on a local pod that mounts it.
const (
	reasonCopyKept     = "CopyKept"
	reasonResizeFailed = "VolumeResizeFailed"
	reasonInTarget     = "VolumeInTarget"
)

// Indexes of local pods, and of claims.
const byClaim, byReleased = "volumeClaim", "releasedChaperon"

// Options configure a Keeper.
type Options struct {
	// Client and Informers are the source's.
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	// LocalPods shows the pods that did not opt in, and wait for a node.
	LocalPods cache.SharedIndexInformer
	Recorder  events.EventRecorder
	Fleet     *fleet.Fleet
	State     *state.State
	// Declared reports whether a Target exists for a virtual node.
	Declared func(node string) bool
	// Patience is how long a deleted claim waits for its target to delete the copy.
	Patience time.Duration
}

// Keeper does what needs no target, and has a Remote in each.
type Keeper struct {
	Options
	claims     corelisters.PersistentVolumeClaimLister
	claimIndex cache.Indexer
	queue      *worker.Queue[cache.ObjectName]
	// giveUpAt holds a time for each reclaimable claim. Only the queue's one worker uses it.
	giveUpAt map[cache.ObjectName]time.Time

	mu      sync.Mutex
	remotes map[string]*Remote
}

// New returns a Keeper that follows the source's claims.
func New(options Options) (*Keeper, error) {
	claims := options.Informers.Core().V1().PersistentVolumeClaims()
	k := &Keeper{
		Options: options, claims: claims.Lister(), claimIndex: claims.Informer().GetIndexer(), queue: worker.NewQueue[cache.ObjectName]("claims"),
		giveUpAt: map[cache.ObjectName]time.Time{}, remotes: map[string]*Remote{},
	}
	indexErr := options.LocalPods.AddIndexers(cache.Indexers{byClaim: func(obj any) (keys []string, _ error) {
		pod := obj.(*corev1.Pod)
		for _, name := range ClaimNames(pod) {
			keys = append(keys, cache.NewObjectName(pod.Namespace, name).String())
		}
		return keys, nil
	}})
	return k, errors.Join(indexErr, claims.Informer().AddIndexers(cache.Indexers{byReleased: releasedKeys}))
}

func (k *Keeper) claimSeen(obj any) {
	name, err := cache.DeletionHandlingObjectToName(obj)
	if err != nil {
		return
	}
	k.queue.Add(name)
	if claim, ok := obj.(*corev1.PersistentVolumeClaim); ok {
		for _, node := range homesOf(claim) {
			if r := k.remoteAt(node); r != nil {
				r.polls.Forget(name)
				r.work.Add(name)
			}
		}
	}
}

// homesOf returns the virtual nodes behind which a claim may have a copy.
func homesOf(claim *corev1.PersistentVolumeClaim) []string {
	return slices.DeleteFunc(append(tie.Copies(claim), tie.Node(claim)), func(node string) bool { return node == "" })
}

// remoteAt returns nil for a target that has no session.
func (k *Keeper) remoteAt(node string) *Remote {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.remotes[node]
}

// Start works until ctx ends.
func (k *Keeper) Start(ctx context.Context) error {
	_, claimsErr := k.Informers.Core().V1().PersistentVolumeClaims().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: k.claimSeen, UpdateFunc: func(_, obj any) { k.claimSeen(obj) }, DeleteFunc: k.claimSeen,
	})
	_, podsErr := k.LocalPods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
		pod := obj.(*corev1.Pod)
		for _, name := range ClaimNames(pod) {
			k.queue.Add(cache.NewObjectName(pod.Namespace, name))
		}
	}})
	if err := errors.Join(claimsErr, podsErr); err != nil && ctx.Err() == nil {
		return err
	}
	k.queue.Run(ctx, 1, k.sync)
	return nil
}

func (k *Keeper) sync(ctx context.Context, name cache.ObjectName) error {
	// A lister's only error is "not found".
	claim, _ := k.claims.PersistentVolumeClaims(name.Namespace).Get(name.Name)
	if claim == nil || !reclaimable(claim) {
		delete(k.giveUpAt, name)
		if claim != nil && (tie.Of(claim) != nil || WasTied(claim)) {
			k.tellLocalPods(claim)
		}
		return nil
	}
	if _, waiting := k.giveUpAt[name]; !waiting {
		k.giveUpAt[name] = time.Now().Add(k.Patience)
	}
	joined := func(node string) bool {
		target := k.Fleet.Get(node)
		return k.Declared(node) && (target == nil || !target.Restored() && target.Serves(claim.Namespace))
	}
	// Per-cluster copies go first, and the tie's after them.
	waitsFor := tie.Copies(claim)
	if len(waitsFor) == 0 {
		waitsFor = homesOf(claim)
	}
	if slices.ContainsFunc(waitsFor, joined) && time.Now().Before(k.giveUpAt[name]) {
		k.queue.AddAfter(name, time.Second)
		return nil
	}
	k.warn(claim, reasonCopyKept, "The copy behind "+strings.Join(waitsFor, " and ")+" could not be deleted, and stays: `kubectl outrigger check` lists such volumes")
	if len(tie.Copies(claim)) == 0 {
		return k.release(ctx, claim)
	}
	delete(k.giveUpAt, name)
	_, err := k.setCopies(ctx, claim, nil)
	return client.IgnoreNotFound(err)
}

// tellLocalPods gives the cause that the source's scheduler cannot know.
func (k *Keeper) tellLocalPods(claim *corev1.PersistentVolumeClaim) {
	cause := fmt.Sprintf("The data of claim %s is in another cluster, behind %s: create the pod again with the annotation %s, so that it runs there",
		claim.Name, tie.Node(claim), v1alpha1.ElectAnnotation)
	if WasTied(claim) {
		cause = fmt.Sprintf("Claim %s was once tied to another cluster, and can get no volume in this one. It holds no data: delete it and create it again", claim.Name)
	}
	// The only error is an index that does not exist.
	found, _ := k.LocalPods.GetIndexer().ByIndex(byClaim, cache.MetaObjectToName(claim).String())
	for _, obj := range found {
		if pod := obj.(*corev1.Pod); podcache.WaitsLocally(pod) {
			k.warn(pod, reasonInTarget, cause)
		}
	}
}

// release lets a deleted claim go, and its stand-in with it.
func (k *Keeper) release(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	standIn, err := k.standInOf(ctx, claim)
	if err == nil && standIn != nil {
		err = k.Client.CoreV1().PersistentVolumes().Delete(ctx, standIn.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(standIn.UID))})
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	_, err = k.patch(ctx, claim, func(c *corev1.PersistentVolumeClaim) { c.Finalizers = nil })
	return client.IgnoreNotFound(err)
}

// patch changes a claim of the source, if its version is the same. An update would drop newer fields.
func (k *Keeper) patch(ctx context.Context, claim *corev1.PersistentVolumeClaim, edit func(*corev1.PersistentVolumeClaim), subresource ...string) (*corev1.PersistentVolumeClaim, error) {
	return patchClaim(ctx, k.Client, claim, edit, subresource...)
}

func patchClaim(ctx context.Context, cluster kubernetes.Interface, claim *corev1.PersistentVolumeClaim, edit func(*corev1.PersistentVolumeClaim), subresource ...string) (*corev1.PersistentVolumeClaim, error) {
	edited := claim.DeepCopy()
	if edit(edited); equality.Semantic.DeepEqual(claim, edited) {
		return claim, nil
	}
	body, err := client.MergeFromWithOptions(claim, client.MergeFromWithOptimisticLock{}).Data(edited)
	if err != nil {
		return nil, err
	}
	return cluster.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
}

func (k *Keeper) warn(regarding runtime.Object, reason, note string) {
	k.Recorder.Eventf(regarding, nil, corev1.EventTypeWarning, reason, "Following", "%s", text.Truncate(note, text.MaxMessage))
}

// classOf returns nil if the source has no class of the claim's.
func (k *Keeper) classOf(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*storagev1.StorageClass, error) {
	name := storagehelpers.GetPersistentVolumeClaimClass(claim)
	if name == "" {
		return nil, nil
	}
	return orNil(k.Client.StorageV1().StorageClasses().Get(ctx, name, metav1.GetOptions{}))
}

// orNil turns the answer for an object that does not exist into nil.
func orNil[T any](object *T, err error) (*T, error) {
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}
