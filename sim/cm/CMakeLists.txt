target_sources(sim-device PRIVATE
	address.c
	bind.c
	channel.c
	command.c
	connection.c
	handshake.c
	id.c
	multicast.c
	path.c
	port.c
	qp_attr.c
	query.c
	resolve.c
)
