// Package manual plays the manual's pages on real Kafka, so that the output that they show is true.
//
// In a block that is marked as console, each line that begins with "$ " is a command, and the lines below it are its
// output. One shell runs them all, in order. A comment that begins with "<!-- unseen" holds commands that the
// reader does not see, one a line, such as those that stand in for applications. Blocks of other kinds are not played.
//
// After a change to a page's commands or to the command's messages, this writes the real output into the pages:
//
//	go test ./internal/testing/manual -rewrite
package manual
