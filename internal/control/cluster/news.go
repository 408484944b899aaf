package cluster

import (
	"context"
	"maps"
	"time"

	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// AllSubjects is the subject that is heard when news may have been lost.
const AllSubjects = ""

const (
	routeNews = "/v1/news"
	// mostUntold bounds what waits for a replica that does not answer, and gather lets a busy one's news go many at a time.
	mostUntold, gather = 4096, 5 * time.Millisecond
)

// Topic returns what has hear called with a subject: here at once, and soon in every other replica. Subjects that
// are told close together may be heard only once. hear must not wait.
func (g *Group) Topic(name string, hear func(subject string)) (tell func(subject string)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.topics == nil {
		g.topics = map[string]func(string){}
	}
	g.topics[name] = hear
	return func(subject string) {
		hear(subject)
		if !g.Clustered() {
			return
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, p := range g.peers {
			p.note(name, subject)
		}
	}
}

// note is called with the group's lock held.
func (p *peer) note(topic, subject string) {
	if subjects := p.untold[topic]; subjects == nil {
		p.untold[topic] = map[string]bool{}
	} else if len(subjects) >= mostUntold {
		p.untold[topic] = map[string]bool{AllSubjects: true}
	}
	p.untold[topic][subject] = true
	select {
	case p.news <- struct{}{}:
	default:
	}
}

// inform tells a peer the news for as long as it is one.
func (g *Group) inform(p *peer) {
	for {
		select {
		case <-p.news:
		case <-p.life.Done():
			return
		}
		g.mu.Lock()
		news := p.untold
		p.untold = map[string]map[string]bool{}
		g.mu.Unlock()

		ctx, cancel := context.WithTimeout(p.life, g.config.HeartbeatTimeout)
		_, err := rpc.CallJSON[struct{}](ctx, g.client, whom, "https://"+p.address+routeNews, news)
		cancel()
		if err == nil {
			time.Sleep(gather)
			continue
		}
		g.mu.Lock()
		for topic, subjects := range news {
			for subject := range subjects {
				p.note(topic, subject)
			}
		}
		g.mu.Unlock()
		time.Sleep(g.config.HeartbeatTimeout / 20)
	}
}

func (g *Group) hear(_ context.Context, news map[string]map[string]bool) (struct{}, error) {
	g.mu.Lock()
	topics := maps.Clone(g.topics)
	g.mu.Unlock()
	for topic, subjects := range news {
		for subject := range subjects {
			if hear := topics[topic]; hear != nil {
				hear(subject)
			}
		}
	}
	return struct{}{}, nil
}
