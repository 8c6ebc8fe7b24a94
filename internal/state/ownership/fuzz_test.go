package ownership

import "testing"

func FuzzMemberMetadata(f *testing.F) {
	f.Add(metadata{slots: MetadataSlot | 5, hasCopies: true, storeID: "store"}.encode())
	f.Add([]byte{0, 0, 0, 0, 0, 0, 0, 1})
	f.Fuzz(func(t *testing.T, sent []byte) {
		if read := decodeMetadata(sent); decodeMetadata(read.encode()) != read {
			t.Errorf("%+v changes when it is sent on", read)
		}
		if read := decodeAssignment(sent); decodeAssignment(read.encode()) != read {
			t.Errorf("%+v changes when it is sent on", read)
		}
	})
}
