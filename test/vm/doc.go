// Package vm tests what the lab's namespaces can't show, on a guest with a kernel of its own.
//
// The tag vm selects it. It needs root on Debian, and uses KVM only if the machine has it.
package vm
