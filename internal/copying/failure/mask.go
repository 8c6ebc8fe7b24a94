package failure

import (
	"fmt"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// MaskFailed is for a record on which a mask has returned an error, or panicked.
func MaskFailed(tp lifecycle.TopicPartition, offset int64, how string) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrMask, "the mask "+how+", so nothing is copied from this record's batch on",
		"mend the function so that it masks or drops this record, and keep its version if all earlier records come out the same"+goesOn)
}

// OtherMask is for a host whose mask is not the one that a topic's copy was begun with. Either version is empty for no mask.
func OtherMask(tp lifecycle.TopicPartition, stored, own string) *lifecycle.Failure {
	spell := func(version string) string {
		if version == "" {
			return "no mask"
		}
		return fmt.Sprintf("the mask of version %q", version)
	}
	remedy := "give the host " + spell(stored) + " for this topic"
	if stored == "" {
		// Taking the mask away would let through the very records that it is for.
		remedy = "end the mirroring of this topic with --stop"
	}
	if own != "" {
		remedy += ", or, only if the source still has every record that you need, delete the destination's topic and " + recopy + " under the new mask"
	}
	return at(tp, lifecycle.None, lifecycle.ErrMask, fmt.Sprintf("the copy was begun with %s, and this host has %s", spell(stored), spell(own)), remedy)
}

// MaskedCopy is for a failback from a masked copy. Topic is the original's name.
func MaskedCopy(topic string) *lifecycle.Failure {
	return at(Whole(topic), lifecycle.None, lifecycle.ErrTopicConflict, "its copy is masked, and so cannot fail back over the original",
		"leave it out of the failback, or delete the original only if nobody needs its unmasked records")
}
