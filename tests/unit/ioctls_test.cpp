// The kernel's tables of ioctls. No guest has Lustre or BeeGFS.
#include "bpf/ioctls.h"

#include <gtest/gtest.h>

namespace bulkhead {
namespace {

// With a size and a direction, as a real one has.
bh_ioctl kind_on(uint32_t magic, char type, unsigned number) {
    return bh_ioctl_kind(magic, 0xc0080000U | BH_COMMAND(type, number));
}

TEST(Ioctls, OneNumberReadsOnExt4AndCreatesAFileOnBeeGfs) {
    EXPECT_EQ(kind_on(EXT4_SUPER_MAGIC, 'f', 21), BH_IOCTL_READS);
    for (const unsigned number : {21, 28, 29}) {
        EXPECT_EQ(kind_on(BH_BEEGFS_MAGIC, 'f', number), BH_IOCTL_CHANGES) << number;
    }
    for (const unsigned number : {23, 24, 25, 26, 31}) {
        EXPECT_EQ(kind_on(BH_BEEGFS_MAGIC, 'f', number), BH_IOCTL_READS) << number;
        EXPECT_EQ(kind_on(EXT4_SUPER_MAGIC, 'f', number), BH_IOCTL_CHANGES) << number;
    }
}

TEST(Ioctls, OfGetstripeReadOnLustreAloneAndRemovalByIdIsNeverAllowed) {
    for (const auto &[type, number] :
         {std::pair{'f', 155}, {'f', 173}, {'f', 175}, {'f', 241}, {'i', 21}, {'i', 22}, {'i', 23}}) {
        EXPECT_EQ(kind_on(BH_LUSTRE_MAGIC, type, number), BH_IOCTL_READS) << number;
        EXPECT_EQ(kind_on(FUSE_SUPER_MAGIC, type, number), BH_IOCTL_CHANGES) << number;
    }
    EXPECT_EQ(kind_on(BH_LUSTRE_MAGIC, 'f', 154), BH_IOCTL_CHANGES);
    EXPECT_EQ(kind_on(BH_LUSTRE_MAGIC, 'f', 242), BH_IOCTL_AFFECTS_OTHERS);
}

TEST(Ioctls, OnAnUnknownFilesystemReadOnlyIfTheKernelAnswersThem) {
    EXPECT_EQ(kind_on(0x1234, 'f', 1), BH_IOCTL_READS);
    EXPECT_EQ(bh_ioctl_kind(0x1234, 0x802c542a), BH_IOCTL_READS); // TCGETS2
    EXPECT_EQ(kind_on(0x1234, 'f', 21), BH_IOCTL_CHANGES);
}

} // namespace
} // namespace bulkhead
