package main

import "fmt"

func Example() {
	if err := run(); err != nil {
		fmt.Println(err)
	}
	// Output:
	// TOPIC          RECORD      SOURCE-OFFSET  DESTINATION-OFFSET
	// plain          one                     0                   0
	// plain          two                     1                   1
	// plain          three                   2                   2
	// transactional  ordered                 0                   0
	// transactional  paid                    1                   1
	// transactional  shipped                 5                   5
	// trimmed        thursday                3                   3
	// trimmed        friday                  4                   4
	//
	// Verified: all 8 records have the same offset, key, value, headers and timestamp.
}
