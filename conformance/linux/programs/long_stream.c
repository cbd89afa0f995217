/* Takes a TCP stream in small steps, and looks at what is left in every way meanwhile. */
#include "waits.h"

#include <arpa/inet.h>

#define SENT 1000
#define STEP 10

static int sender, receiver;
static sem_t started;

static void connect_both(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	const int listener = socket(AF_INET, SOCK_STREAM, 0);

	sender = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (void *)&address, sizeof(address)) || listen(listener, 1) ||
	    getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) }) ||
	    connect(sender, (void *)&address, sizeof(address)))
		exit(1);
	receiver = accept(listener, NULL, NULL);
	close(listener);
}

static void send_bytes(int count)
{
	const int before = unread(receiver);

	SHOW(write(sender, big, count));
	while (unread(receiver) < before + count)
		usleep(1000);
}

static void take_steps(int steps)
{
	while (steps--)
		printf("%zd:%d ", read(receiver, in, STEP), in[0]);
	SHOW(unread(receiver));
}

static void *await_the_rest(void *set)
{
	struct epoll_event event;

	sem_post(&started);
	SHOW(epoll_wait(*(int *)set, &event, 1, PATIENCE_MS));
	return NULL;
}

static void look_at_what_is_left(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int set = epoll_create1(0);
	pthread_t thread;

	send_bytes(SENT);
	take_steps(8);
	SHOW(ready_now(receiver));
	SHOW(ready_for(receiver, POLLIN));
	SHOW(epoll_ctl(set, EPOLL_CTL_ADD, receiver, &event));
	pthread_create(&thread, NULL, await_the_rest, &set);
	sem_wait(&started);
	pthread_join(thread, NULL);

	send_bytes(7);
	SHOW(recv(receiver, in, 2 * SENT, MSG_PEEK));
	SHOW(memcmp(in, big + 8 * STEP, SENT - 8 * STEP) || memcmp(in + SENT - 8 * STEP, big, 7));
	SHOW(recv(receiver, in, 3, MSG_TRUNC));
	SHOW(recv(receiver, in, SENT - 8 * STEP + 4, MSG_WAITALL));
	SHOW(in[0]);
	SHOW(ready_now(receiver));
	SHOW(epoll_wait(set, &event, 1, 0));
	SHOW(recv(receiver, in, 1, MSG_DONTWAIT));
}

int main(void)
{
	for (int i = 0; i < SENT; i++)
		big[i] = (char)(i % 101);
	connect_both();
	look_at_what_is_left();

	/* What one connection leaves reaches no other. */
	send_bytes(SENT);
	take_steps(8);
	const int first = receiver;

	connect_both();
	send_bytes(SENT);
	take_steps(8);
	close(first);
	take_steps(8);
	close(receiver);
	connect_both();
	SHOW(ready_now(receiver));
	send_bytes(7 * STEP + 1);
	SHOW(shutdown(sender, SHUT_WR));
	take_steps(7);
	SHOW(read(receiver, in, STEP));
	SHOW(read(receiver, in, STEP));

	/* A reset comes after what came before it. */
	connect_both();
	send_bytes(SENT);
	take_steps(8);
	setsockopt(sender, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	close(sender);
	while (!(ready_now(receiver) & POLLHUP))
		usleep(1000);
	SHOW(recv(receiver, in, 2 * SENT, MSG_PEEK));
	SHOW(recv(receiver, in, 2 * SENT, 0));
	SHOW(recv(receiver, in, 2 * SENT, 0));
	return 0;
}
