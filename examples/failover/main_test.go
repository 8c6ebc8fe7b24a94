package main

import "fmt"

func Example() {
	if err := run(); err != nil {
		fmt.Println(err)
	}
	// Output:
	// 1. Mirror east to west
	//    east takes a@0 b@1 c@2 d@3 e@4
	//    billing reads on east: a@0 b@1 c@2
	//    west holds a@0 b@1 c@2 d@3 e@4
	//    billing stands at offset 3 on west
	// 2. Lose east
	//    east takes f@5 g@6
	// 3. Fail over to west
	//    orders is STOPPED on west, copied up to offset 5
	//    billing reads on west: d@3 e@4
	//    west takes h@15 i@16
	//    billing reads on west: h@15
	// 4. East returns, and the failback halts
	//    orders-0 is FAILED: the destination has 2 stranded records in offsets 5-6, which the source does not have; the source's own new offsets are 5-16
	// 5. Export the stranded records, and recover
	//    stranded on east: f@5 g@6
	//    east holds a@0 b@1 c@2 d@3 e@4 f@5 g@6 h@15 i@16
	//    billing stands at offset 16 on east
	// 6. Restore the original direction
	//    east takes j@17
	//    billing reads on east: i@16 j@17
	//    west holds a@0 b@1 c@2 d@3 e@4 h@15 i@16 j@17
	//    billing stands at offset 18 on west
}
