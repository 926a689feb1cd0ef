package decide

import "github.com/balsa/balsa/image"

// This file has the moves between a partition's three sets, which never overlap:
//
//   - The ISR holds everything committed, and the high watermark waits for it.
//   - Below min ISR the high watermark stands still, so a replica that leaves the ISR then still
//     holds everything committed. It enters the ELR.
//   - A replica that loses that guarantee, but may well be the best there is, enters LastKnown.
//
// Once the ISR is back at min ISR the high watermark moves on, and both other sets are emptied.
// They are kept in assignment order, so that equal sets are stored once.

// withISR replaces the ISR.
func (p partition) withISR(isr image.BrokerList, minISR int) partition {
	if isr.Len() >= minISR {
		p.ELR, p.LastKnown = image.BrokerList{}, image.BrokerList{}
	} else {
		p.ELR = p.Replicas.Filter(func(id int32) bool {
			return !isr.Contains(id) && (p.ISR.Contains(id) || p.ELR.Contains(id))
		})
		p.LastKnown = p.LastKnown.Filter(func(id int32) bool { return !isr.Contains(id) })
	}
	p.ISR = isr
	return p
}

// withoutEligible moves the members of the ELR that can no longer be trusted into LastKnown.
func (p partition) withoutEligible(doubted func(id int32) bool) partition {
	if elr := p.ELR.Filter(func(id int32) bool { return !doubted(id) }); elr != p.ELR {
		p.LastKnown = p.Replicas.Filter(func(id int32) bool {
			return p.LastKnown.Contains(id) || p.ELR.Contains(id) && doubted(id)
		})
		p.ELR = elr
	}
	return p
}

// withoutRelianceOn is for a replica whose disk is gone, or may be. Its log looks like one that never held a record,
// and if it were elected the others would cut theirs to match. So if the partition has nobody else to wait for, it
// waits for all its replicas, of which the best has what can still be saved.
func (p partition) withoutRelianceOn(id int32, surelyGone bool) partition {
	if !p.LastKnown.Contains(id) || p.Replicas.Len() == 1 {
		return p
	}
	if p.ISR.Len()+p.ELR.Len()+p.LastKnown.Len() == 1 {
		p.LastKnown = p.Replicas
	}
	p.LastKnown = p.LastKnown.Filter(func(member int32) bool { return member != id || !surelyGone })
	return p
}

// ledAlone makes a replica from outside the empty ISR the leader.
func (p partition) ledAlone(leader int32, minISR int) partition {
	p.Leader = leader
	return p.withISR(image.BrokerListOf(leader), minISR)
}
