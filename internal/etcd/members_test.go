package etcd

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
)

// membersOf reads one letter a member: a voter that answers (v), one that is dead (d), a learner (l).
func membersOf(letters string) (members Members, answers func(Member) bool) {
	for i, letter := range letters {
		address := netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)})
		members = append(members, Member{ID: uint64(i), Name: string(letter), PeerURL: PeerURL(address), Learner: letter == 'l'})
	}
	return members, func(m Member) bool { return m.Name != "d" }
}

func TestFirstMemberMayLeaveOnlyIfQuorumSurvives(t *testing.T) {
	for letters, want := range map[string]bool{
		"vvv": true, "dvv": true, "vv": true, "lv": true, "ldv": true, "ddvvv": true,
		"vdv": false, "vvdl": false, "vddvv": false, "v": false, "vl": false,
	} {
		members, answers := membersOf(letters)
		err := members.CanLose(members[0], answers)
		if (err == nil) != want || errors.Is(err, ErrLastVoter) != (len(members.Voters()) == 1 && !want) {
			t.Errorf("%s: got %v", letters, err)
		}
	}
}

func TestInitialClusterNamesEveryMember(t *testing.T) {
	members, _ := membersOf("vvl")
	members[1].Name, members[2].Name = "", ""
	got := members.InitialCluster(members[2].Address(), "me")
	want := strings.Join([]string{"v=https://10.0.0.1:2380", "1=https://10.0.0.2:2380", "me=https://10.0.0.3:2380"}, ",")
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
