package protocol

import (
	"context"
)

// A Stream is one end of the link between a host and the controller. One
// goroutine may send while another receives. Both fail once the link is lost.
type Stream[In, Out any] interface {
	Send(*Out) error
	Receive() (*In, error)
}

// Pipe links a controller and a host in one process, until ctx ends. Messages
// are encoded as on a network, so the two ends share no memory.
func Pipe(ctx context.Context) (Stream[Report, Orders], Stream[Orders, Report]) {
	up, down := make(chan []byte), make(chan []byte)
	return pipeEnd[Report, Orders]{ctx, up, down}, pipeEnd[Orders, Report]{ctx, down, up}
}

type pipeEnd[In, Out any] struct {
	ctx     context.Context
	in, out chan []byte
}

func (p pipeEnd[In, Out]) Send(message *Out) error {
	data, err := Codec{}.Marshal(message)
	if err != nil {
		return err
	}
	select {
	case p.out <- data:
		return nil
	case <-p.ctx.Done():
		return p.ctx.Err()
	}
}

func (p pipeEnd[In, Out]) Receive() (*In, error) {
	select {
	case data := <-p.in:
		message := new(In)
		return message, Codec{}.Unmarshal(data, message)
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	}
}
