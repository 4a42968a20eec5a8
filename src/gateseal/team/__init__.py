"""What only a team needs: the other gates that share a database, and answering for them."""
