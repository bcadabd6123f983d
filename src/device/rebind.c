#include "device/rebind.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct image {
    void *library, *stand_in;
    const struct link_map *map, *stand_in_map;
    uintptr_t sealed_from, sealed_to; /* the pages that the loader has made read-only */
} image;

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)getpagesize();
}

static int find_sealed_pages(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    image *im = context;
    if (object->dlpi_addr != im->map->l_addr)
        return 0;
    for (const Elf64_Phdr *h = object->dlpi_phdr; h < object->dlpi_phdr + object->dlpi_phnum; h++) {
        if (h->p_type == PT_GNU_RELRO) {
            im->sealed_from = page_of(object->dlpi_addr + h->p_vaddr);
            im->sealed_to = page_of(object->dlpi_addr + h->p_vaddr + h->p_memsz);
        }
    }
    return 1;
}

static uintptr_t dynamic_value(const image *im, Elf64_Sxword tag)
{
    const Elf64_Dyn *entry = im->map->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The loader adds the base to these on some architectures only. */
static const void *dynamic_table(const image *im, Elf64_Sxword tag)
{
    const uintptr_t address = dynamic_value(im, tag), base = im->map->l_addr;
    return (const void *)(address < base ? base + address : address);
}

static bool store(const image *im, uintptr_t slot, uintptr_t value)
{
    const bool is_sealed = im->sealed_from <= slot && slot < im->sealed_to;
    void *page = (void *)page_of(slot);
    if (is_sealed && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0)
        return false;
    *(uintptr_t *)slot = value;
    return !is_sealed || mprotect(page, 1, PROT_READ) == 0;
}

/* By the stand-in itself, not by a library that it needs. */
static bool is_taken(const image *im, const char *name)
{
    Dl_info ignored;
    void *owner = NULL, *address = dlsym(im->stand_in, name);
    return address != NULL && dladdr1(address, &ignored, &owner, RTLD_DL_LINKMAP) != 0 &&
           owner == im->stand_in_map;
}

static bool rebind_table(const image *im, Elf64_Sxword table_tag, Elf64_Sxword size_tag)
{
    const Elf64_Sym *symbols = dynamic_table(im, DT_SYMTAB);
    const char *names = dynamic_table(im, DT_STRTAB);
    const Elf64_Rela *table = dynamic_table(im, table_tag);
    const size_t count = dynamic_value(im, size_tag) / sizeof(*table);
    for (const Elf64_Rela *r = table; r < table + count; r++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(r->r_info)];
        const char *name = names + symbol->st_name;
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !is_taken(im, name))
            continue;
        const uintptr_t own = (uintptr_t)dlsym(im->library, name);
        if (own != 0 && !store(im, im->map->l_addr + r->r_offset, own + r->r_addend))
            return false;
    }
    return true;
}

bool rebind_past(void *library, void *stand_in)
{
    image im = {.library = library, .stand_in = stand_in};
    if (dlinfo(library, RTLD_DI_LINKMAP, &im.map) != 0 ||
        dlinfo(stand_in, RTLD_DI_LINKMAP, &im.stand_in_map) != 0)
        return false;
    dl_iterate_phdr(find_sealed_pages, &im);
    return rebind_table(&im, DT_JMPREL, DT_PLTRELSZ) && rebind_table(&im, DT_RELA, DT_RELASZ);
}
