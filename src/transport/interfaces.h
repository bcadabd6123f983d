/* Which of this host's addresses to listen on. */
#ifndef TRANSPORT_INTERFACES_H
#define TRANSPORT_INTERFACES_H

#include "transport/address.h"

/* The addresses that PLAIT_IFNAME and PLAIT_IP_VERSION select, best first, with no port. Those
 * of the backup's interface are left out. */
plait_status interfaces_list_addresses(ip_address out[MAX_ADDRESSES], int *count);

/* The address that PLAIT_BACKUP_IFNAME selects, which must be set. */
plait_status interfaces_backup_address(ip_address *out);

#endif
