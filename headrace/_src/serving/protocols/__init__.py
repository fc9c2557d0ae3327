"""What faces the network: REST, gRPC, the page and the client."""
